/*
 * Reductions that tasks take part in. The compiler describes a construct's variables in an array of
 * words. The runtime gives each member a zeroed block for its private copies, and the compiler's
 * code combines those at the end.
 */
#pragma once

#include "wsrun/openmp/teams/team.h"

/* The words of that array. */
enum reduction_word {
    REDUCTION_COUNT,
    REDUCTION_BLOCK_SIZE,
    REDUCTION_BLOCKS,  /* The compiler puts their alignment here, and the runtime their address. */
    REDUCTION_END = 6, /* For the runtime's use: the address after the last block. */
    REDUCTION_ITEMS,   /* Three words for each variable: its address, its offset, and a spare. */
};

/* Allocates the blocks for that many members, and returns their address. */
uintptr_t task_reduction_allocate(const uintptr_t *reductions, uint32_t members);

/* Lets the group's tasks find their copies in those blocks. */
void task_reduction_attach(struct task_group *group, uintptr_t *reductions, uintptr_t blocks,
                           uint32_t members);

/* Does both for the current task's innermost group. */
void task_reduction_register(uintptr_t *reductions);
