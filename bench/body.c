#include "bench/body.h"

#include <ws/module.h>

static inline uint64_t advance(uint64_t x, uint64_t steps)
{
#pragma GCC unroll 8
    for (uint64_t step = 0; step < steps; step++) {
        x = x * BODY_MULTIPLIER + BODY_INCREMENT;
        __asm__("" : "+r"(x)); /* Or the compiler would fold the steps into one. */
    }
    return x;
}

/*
 * Each item waits for the last, through a zero that the compiler cannot see. A single chain keeps
 * its speed when something else runs on the core's other hardware thread, which makes runs
 * comparable.
 */
static inline __attribute__((always_inline)) uint64_t
chain(const struct body_args args, uint64_t *items, int64_t begin, int64_t end)
{
    uint64_t x = 0, zero = 0, sum = 0;
    __asm__("" : "+r"(zero));
    for (int64_t i = begin; i < end; i++) {
        x = advance(items[i] + (x & zero), body_steps(&args, i));
        if (args.kind == BODY_REDUCTION)
            sum += x;
        else
            items[i] = x;
    }
    return sum;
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

__attribute__((noinline)) uint64_t body(const struct body_args *args, uint64_t *items,
                                        int64_t begin, int64_t end)
{
    const int64_t count = args->count;
    double *reals = (double *)items;
    switch (args->kind) {
    case BODY_COMPUTE:
        return chain((struct body_args){ BODY_COMPUTE, count, 0 }, items, begin, end);
    case BODY_TRIANGULAR:
        return chain((struct body_args){ BODY_TRIANGULAR, count, 0 }, items, begin, end);
    case BODY_SPIKY:
        return chain((struct body_args){ BODY_SPIKY, count, 0 }, items, begin, end);
    case BODY_REDUCTION:
        return chain((struct body_args){ BODY_REDUCTION, count, 0 }, items, begin, end);
    case BODY_TRIAD:
        triad(reals, reals + count, reals + 2 * count, (double)args->loops, begin, end);
        return 0;
    case BODY_STENCIL:
        stencil(items + (args->loops % 2 ? 0 : count + 2),
                items + (args->loops % 2 ? count + 2 : 0), begin, end);
        return 0;
    case BODY_FILL:
    case BODY_REFILL:
        for (int64_t i = begin; i < end; i++)
            items[i] = (uint64_t)i + args->loops;
        return 0;
    default:
        return 0;
    }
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

WS_MODULE(
    { .name = "body", .loop = chunk, .args_size = sizeof(struct body_args), .range_count = 1 },
    { .name = "fill",
      .loop = chunk,
      .args_size = sizeof(struct body_args),
      .range_count = 1,
      .ranges = { { .item_size = sizeof(uint64_t) } } },
    { .name = "sum",
      .loop = add_chunk,
      .args_size = sizeof(struct body_args),
      .range_count = 1,
      .result_size = sizeof(uint64_t),
      .combine = ws_sum_u64 });
