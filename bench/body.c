#include "bench/body.h"

#include <ws/module.h>

struct outcome {
    uint64_t sum, work;
};

/*
 * Each item waits for the last, through a zero that the compiler cannot see. A single chain keeps
 * its speed when something else runs on the core's other hardware thread, which makes runs
 * comparable.
 */
static inline __attribute__((always_inline)) struct outcome
chain(struct body_args args, enum body_kind kind, uint64_t *items, int64_t begin, int64_t end)
{
    struct outcome outcome = { 0, 0 };
    uint64_t x = 0, zero = 0;
    __asm__("" : "+r"(zero));
    args.kind = kind;
    for (int64_t i = begin; i < end; i++) {
        const uint64_t steps = body_steps(&args, i);
        x = items[i] + (x & zero);
        for (uint64_t step = 0; step < steps; step++)
            x = x * BODY_MULTIPLIER + BODY_INCREMENT;
        if (kind == BODY_REDUCTION)
            outcome.sum += x;
        else
            items[i] = x;
        outcome.work += steps;
    }
    return outcome;
}

static void triad(double *restrict a, const double *restrict b, const double *restrict c,
                  double scalar, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        a[i] = b[i] + scalar * c[i];
}

/* It raises a straight line by one. */
static void stencil(uint64_t *restrict to, const uint64_t *restrict from, int64_t begin,
                    int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        to[i + 1] = from[i] - from[i + 1] + from[i + 2] + 1;
}

static struct outcome run(const struct body_args *args, uint64_t *items, int64_t begin, int64_t end)
{
    const int64_t count = args->count;
    double *reals = (double *)items;
    switch (args->kind) {
    case BODY_COMPUTE:
        return chain(*args, BODY_COMPUTE, items, begin, end);
    case BODY_TRIANGULAR:
        return chain(*args, BODY_TRIANGULAR, items, begin, end);
    case BODY_REDUCTION:
        return chain(*args, BODY_REDUCTION, items, begin, end);
    case BODY_JUMP:
        return chain(*args, BODY_JUMP, items, begin, end);
    case BODY_TRIAD:
        triad(reals, reals + count, reals + 2 * count, (double)args->loops, begin, end);
        break;
    case BODY_STENCIL:
        stencil(items + (args->loops % 2 ? 0 : count + 2),
                items + (args->loops % 2 ? count + 2 : 0), begin, end);
        break;
    case BODY_FILL:
    case BODY_REFILL:
        for (int64_t i = begin; i < end; i++)
            items[i] = (uint64_t)i + args->loops;
        break;
    default:
        break;
    }
    return (struct outcome){ 0, (uint64_t)(end - begin) };
}

__attribute__((noinline)) uint64_t body(const struct body_args *args, uint64_t *array,
                                        int64_t begin, int64_t end)
{
    const struct outcome outcome = run(args, array + BODY_HEADER_WORDS, begin, end);
    if (__builtin_thread_pointer() == args->caller)
        array[0] += outcome.work;
    return outcome.sum;
}

static int chunk(ws_task *task, int64_t begin, int64_t end)
{
    body(ws_args(task), ws_task_range(task, 0).data, begin, end);
    return 0;
}

static int add_chunk(ws_task *task, int64_t begin, int64_t end)
{
    *(uint64_t *)ws_result(task) += body(ws_args(task), ws_task_range(task, 0).data, begin, end);
    return 0;
}

/* clang-format off */
#define ARGS .args_size = sizeof(struct body_args), .range_count = 1
#define ENTRIES(number) \
    { .name = "body" #number, .loop = chunk, ARGS }, \
    { .name = "fill" #number, .loop = chunk, ARGS, .ranges = { { .item_size = sizeof(uint64_t) } } }, \
    { .name = "sum" #number, .loop = add_chunk, ARGS, .result_size = sizeof(uint64_t), .combine = ws_sum_u64 }
/* clang-format on */

WS_MODULE(ENTRIES(0), ENTRIES(1), ENTRIES(2));
