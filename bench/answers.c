#include "bench/answers.h"

#include <stdbool.h>

struct leap {
    uint64_t steps, multiplier, increment;
};

/* Composes the step with itself by squaring. */
static struct leap leap_of(uint64_t steps)
{
    struct leap leap = { steps, 1, 0 };
    for (uint64_t m = BODY_MULTIPLIER, c = BODY_INCREMENT; steps; steps >>= 1) {
        if (steps & 1) {
            leap.multiplier *= m;
            leap.increment = leap.increment * m + c;
        }
        c = c * m + c;
        m *= m;
    }
    return leap;
}

/* The array that the next loop reads. */
static int64_t stencil_source(const struct body_args *args)
{
    return args->loops % 2 ? args->count + 2 : 0;
}

void answers_lay_out(const struct body_args *args, uint64_t *items)
{
    for (int64_t i = 0; args->kind != BODY_FILL && i < body_words(args); i++)
        if (args->kind == BODY_TRIAD)
            ((double *)items)[i] = (double)i;
        else
            items[i] = (uint64_t)i;
}

void answers_prepare(const struct body_args *args, uint64_t *items)
{
    if (args->kind != BODY_STENCIL)
        return;
    items[stencil_source(args)] = args->loops;
    items[stencil_source(args) + args->count + 1] = args->loops + (uint64_t)args->count + 1;
}

uint64_t answers_sum(const struct body_args *args)
{
    const struct leap leap = leap_of(BODY_STEPS);
    const uint64_t n = args->kind == BODY_REDUCTION ? (uint64_t)args->count : 0;
    return n * (n - 1) / 2 * leap.multiplier + n * leap.increment;
}

static bool is_right(const struct body_args *args, const uint64_t *items, int64_t i,
                     struct leap *last)
{
    switch (args->kind) {
    case BODY_REDUCTION:
    case BODY_EMPTY:
        return items[i] == (uint64_t)i;
    case BODY_TRIAD:
        return ((const double *)items)[i] ==
               (double)(args->count + i + (int64_t)(args->loops - 1) * (2 * args->count + i));
    case BODY_STENCIL:
        return items[stencil_source(args) + i + 1] == (uint64_t)i + 1 + args->loops;
    case BODY_FILL:
    case BODY_REFILL:
        return items[i] == (uint64_t)i + args->loops - 1;
    default:
        if (last->steps != args->loops * body_steps(args, i))
            *last = leap_of(args->loops * body_steps(args, i));
        return items[i] == (uint64_t)i * last->multiplier + last->increment;
    }
}

int64_t answers_find_wrong(const struct body_args *args, const uint64_t *items)
{
    struct leap last = leap_of(0);
    for (int64_t i = 0; i < args->count; i++)
        if (!is_right(args, items, i, &last))
            return i;
    return -1;
}
