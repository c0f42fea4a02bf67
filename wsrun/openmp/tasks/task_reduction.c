#include "wsrun/openmp/tasks/task_reduction.h"

#include "wsrun/openmp/teams/entry.h"

uintptr_t task_reduction_allocate(const uintptr_t *reductions, uint32_t members)
{
    const size_t size = reductions[REDUCTION_BLOCK_SIZE] * members;
    const size_t alignment = reductions[REDUCTION_BLOCKS];
    void *blocks = need_memory(aligned_alloc(alignment, divide_up(size, alignment) * alignment));
    return (uintptr_t)memset(blocks, 0, size);
}

void task_reduction_attach(struct task_group *group, uintptr_t *reductions, uintptr_t blocks,
                           uint32_t members)
{
    reductions[REDUCTION_BLOCKS] = blocks;
    reductions[REDUCTION_END] = blocks + reductions[REDUCTION_BLOCK_SIZE] * members;
    group->reductions = reductions;
}

void task_reduction_register(uintptr_t *reductions)
{
    const struct omp_task *task = current_task;
    const uint32_t size = task->self->size;
    task_reduction_attach(task->group, reductions, task_reduction_allocate(reductions, size), size);
}

ENTRY void GOMP_taskgroup_reduction_register(uintptr_t *reductions)
{
    task_reduction_register(reductions);
}

ENTRY void GOMP_taskgroup_reduction_unregister(uintptr_t *reductions)
{
    free((void *)reductions[REDUCTION_BLOCKS]);
}

/*
 * Finds a variable by its own address, or by that of any member's copy. Sets *offset to where it is
 * in a block, and *original to the variable.
 */
static bool find(const uintptr_t *reductions, uintptr_t address, uintptr_t *offset,
                 uintptr_t *original)
{
    const uintptr_t blocks = reductions[REDUCTION_BLOCKS];
    const bool is_copy = address >= blocks && address < reductions[REDUCTION_END];
    *offset = (address - blocks) % reductions[REDUCTION_BLOCK_SIZE];
    for (size_t i = 0; i < reductions[REDUCTION_COUNT]; i++) {
        const uintptr_t *item = &reductions[REDUCTION_ITEMS + 3 * i];
        if (is_copy ? item[1] == *offset : item[0] == address) {
            *original = item[0];
            *offset = item[1];
            return true;
        }
    }
    return is_copy;
}

/* Replaces each address with this member's copy. The first few also get their originals appended.
 */
ENTRY void GOMP_task_reduction_remap(size_t count, size_t with_originals, void **addresses)
{
    const struct omp_task *task = task_current();
    for (size_t i = 0; i < count; i++) {
        uintptr_t offset = 0, original = 0;
        const struct task_group *group = task->group;
        while (group && !(group->reductions &&
                          find(group->reductions, (uintptr_t)addresses[i], &offset, &original)))
            group = group->outer;
        if (!group)
            report_fatal("in_reduction names %p, which no enclosing construct reduces",
                         addresses[i]);
        const uintptr_t *reductions = group->reductions;
        addresses[i] = (void *)(reductions[REDUCTION_BLOCKS] +
                                task->self->number * reductions[REDUCTION_BLOCK_SIZE] + offset);
        if (i < with_originals)
            addresses[count + i] = (void *)original;
    }
}
