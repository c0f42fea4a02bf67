/* cg's module: the three loops of an iteration, two of which also reduce to a dot product. */
#include "poisson.h"

#include <errno.h>
#include <ws/module.h>

static double *vector(ws_task *task, enum vector which)
{
    return ws_task_range(task, which).data;
}

static int multiply(ws_task *task, int64_t begin, int64_t end)
{
    const int64_t side = ((const struct poisson_args *)ws_args(task))->side;
    const int64_t cells = (int64_t)(ws_task_range(task, DIRECTION).size / sizeof(double));
    if (side < 1 || cells % side)
        return EINVAL;
    const double *direction = vector(task, DIRECTION);
    double *product = vector(task, PRODUCT), dot = 0;
    for (int64_t i = begin; i < end; i++)
        dot += direction[i] * (product[i] = laplacian(direction, i, side, cells));
    *(double *)ws_result(task) += dot;
    return 0;
}

static int advance(ws_task *task, int64_t begin, int64_t end)
{
    const double step = ((const struct poisson_args *)ws_args(task))->factor;
    const double *direction = vector(task, DIRECTION), *product = vector(task, PRODUCT);
    double *solution = vector(task, SOLUTION), *residual = vector(task, RESIDUAL), dot = 0;
    for (int64_t i = begin; i < end; i++) {
        solution[i] += step * direction[i];
        residual[i] -= step * product[i];
        dot += residual[i] * residual[i];
    }
    *(double *)ws_result(task) += dot;
    return 0;
}

static int turn(ws_task *task, int64_t begin, int64_t end)
{
    const double keep = ((const struct poisson_args *)ws_args(task))->factor;
    const double *residual = vector(task, RESIDUAL);
    double *direction = vector(task, DIRECTION);
    for (int64_t i = begin; i < end; i++)
        direction[i] = residual[i] + keep * direction[i];
    return 0;
}

/* clang-format off */
#define DOUBLES { .item_size = sizeof(double), .align = sizeof(double) }
#define SHAPE   .args_size = sizeof(struct poisson_args), .range_count = VECTORS, \
                .ranges = { DOUBLES, DOUBLES, DOUBLES, DOUBLES }

WS_MODULE(
    { .name = "multiply", .loop = multiply, SHAPE, .result_size = sizeof(double), .combine = ws_sum_f64 },
    { .name = "advance", .loop = advance, SHAPE, .result_size = sizeof(double), .combine = ws_sum_f64 },
    { .name = "turn", .loop = turn, SHAPE });
/* clang-format on */
