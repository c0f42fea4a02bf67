/* graph's module: jobs that take their inputs from the jobs before them. */
#include <errno.h>
#include <math.h>
#include <ws/module.h>

static bool has_doubles(const ws_task *task, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ws_input(task, i).size != sizeof(double))
            return false;
    return true;
}

static double input(const ws_task *task, size_t index)
{
    return *(const double *)ws_input(task, index).data;
}

static double count_of(const ws_task *task)
{
    return (double)ws_task_range(task, 0).size / sizeof(double);
}

static int count_up(ws_task *task, int64_t begin, int64_t end)
{
    double *x = ws_task_range(task, 0).data;
    for (int64_t i = begin; i < end; i++)
        x[i] = (double)i;
    return 0;
}

/* Comes after the sum. */
static int mean(ws_task *task)
{
    if (!has_doubles(task, 1))
        return EINVAL;
    *(double *)ws_result(task) = input(task, 0) / count_of(task);
    return 0;
}

/* Comes after the mean. */
static int variance(ws_task *task, int64_t begin, int64_t end)
{
    if (!has_doubles(task, 1))
        return EINVAL;
    const double *x = ws_task_range(task, 0).data, centre = input(task, 0);
    double squares = 0;
    for (int64_t i = begin; i < end; i++)
        squares += (x[i] - centre) * (x[i] - centre);
    *(double *)ws_result(task) += squares / count_of(task);
    return 0;
}

/* Comes after the maximum, the mean and the variance: how many deviations the first is out. */
static int score(ws_task *task)
{
    if (!has_doubles(task, 3))
        return EINVAL;
    *(double *)ws_result(task) = (input(task, 0) - input(task, 1)) / sqrt(input(task, 2));
    return 0;
}

/* clang-format off */
#define DOUBLES .range_count = 1, .ranges = { { .item_size = sizeof(double), .align = sizeof(double) } }

WS_MODULE(
    { .name = "count_up", .loop = count_up, DOUBLES },
    { .name = "mean", .task = mean, DOUBLES, .result_size = sizeof(double) },
    { .name = "variance", .loop = variance, DOUBLES, .result_size = sizeof(double), .combine = ws_sum_f64 },
    { .name = "score", .task = score, DOUBLES, .result_size = sizeof(double) });
/* clang-format on */
