/* The `taskloop` construct. The data of each task starts with its two bounds. */
#include "wsrun/openmp/tasks/task.h"
#include "wsrun/openmp/tasks/task_reduction.h"
#include "wsrun/openmp/teams/entry.h"
#include "wsrun/openmp/teams/iterations.h"

/* `amount` is the clause's grain size or number of tasks, or 0 if there is neither. */
static uint64_t count_tasks(uint64_t iterations, unsigned flags, uint64_t amount)
{
    if (!(flags & TASK_GRAINSIZE))
        return MIN(amount ? amount : current_task->self->size, iterations);
    return flags & TASK_STRICT ? divide_up(iterations, amount) : MAX(iterations / amount, 1);
}

static void create_tasks(struct task_request *request, const struct iterations *loop,
                         unsigned flags, uint64_t amount, size_t bound_size)
{
    const uint64_t tasks = count_tasks(loop->count, flags, amount);
    const bool is_exact = flags & TASK_GRAINSIZE && flags & TASK_STRICT;
    for (uint64_t task = 0, begin = 0, end; task < tasks; task++, begin = end) {
        end = begin + (is_exact ? MIN(amount, loop->count - begin)
                                : loop->count / tasks + (task < loop->count % tasks));
        const uint64_t wide[] = { iterations_value(loop, begin), iterations_value(loop, end) };
        const long narrow[] = { (long)wide[0], (long)wide[1] };
        request->prefix = bound_size == sizeof *wide ? (const void *)wide : narrow;
        request->prefix_size = 2 * bound_size;
        task_create(request);
    }
    request->prefix = NULL;
}

/* With a reduction, its description's address follows the bounds. */
static void run_taskloop(struct task_request request, struct iterations loop, unsigned flags,
                         uint64_t amount, size_t bound_size)
{
    uintptr_t *reductions =
        flags & TASK_REDUCTION ? *(uintptr_t **)((char *)request.data + 2 * bound_size) : NULL;
    if (!loop.count) {
        if (reductions)
            reductions[REDUCTION_BLOCKS] = 0; /* The compiler's code then combines nothing. */
        return;
    }
    task_current();
    request.may_defer = flags & TASK_IF;
    request.is_final = flags & TASK_FINAL;
    if (!(flags & TASK_NOGROUP))
        task_group_begin();
    if (reductions)
        task_reduction_register(reductions);
    create_tasks(&request, &loop, flags, flags & TASK_GRAINSIZE ? MAX(amount, 1) : amount,
                 bound_size);
    if (!(flags & TASK_NOGROUP))
        task_group_end();
}

#define REQUEST_FOR_LOOP                                                                           \
    (struct task_request)                                                                          \
    {                                                                                              \
        .body = body, .data = data, .copy = copy, .size = (size_t)size,                            \
        .alignment = (size_t)alignment, .priority = priority                                       \
    }

ENTRY void GOMP_taskloop(void (*body)(void *), void *data, void (*copy)(void *, void *), long size,
                         long alignment, unsigned flags, unsigned long amount, int priority,
                         long start, long end, long step)
{
    run_taskloop(REQUEST_FOR_LOOP, iterations_signed(start, end, step), flags, amount,
                 sizeof start);
}

ENTRY void GOMP_taskloop_ull(void (*body)(void *), void *data, void (*copy)(void *, void *),
                             long size, long alignment, unsigned flags, unsigned long amount,
                             int priority, uint64_t start, uint64_t end, uint64_t step)
{
    run_taskloop(REQUEST_FOR_LOOP, iterations_unsigned(flags & TASK_UPWARDS, start, end, step),
                 flags, amount, sizeof start);
}
