/* The OMP_* variables, which give OpenMP's control variables their first values. */
#pragma once

#include <limits.h>

#include "common/base/util.h"

#define MAX_ACTIVE_LEVELS 255
#define NO_THREAD_LIMIT   INT_MAX

/* The values of omp_sched_t. */
enum schedule {
    SCHEDULE_STATIC = 1,
    SCHEDULE_DYNAMIC,
    SCHEDULE_GUIDED,
    SCHEDULE_AUTO,
};
#define SCHEDULE_MONOTONIC 0x80000000U

/* An omp_alloctrait_t. */
struct allocator_trait {
    int key;
    uintptr_t value;
};

/* The control variables of which each task has its own copy. There is no padding. */
struct controls {
    uint64_t allocator; /* An omp_allocator_handle_t, or 0 for that of OMP_ALLOCATOR. */
    uint32_t num_threads, thread_limit;
    uint32_t schedule; /* An enum schedule, perhaps with SCHEDULE_MONOTONIC. */
    int32_t chunk, default_device;
    uint16_t max_active_levels, is_dynamic;
};

struct omp_settings {
    struct controls controls;
    uint32_t num_threads[MAX_ACTIVE_LEVELS + 1]; /* For each level; or 0 to inherit. */
    size_t stack_size;                           /* Or 0 for that of any thread. */
    int max_task_priority;
    bool allows_cancellation, displays_affinity;

    /* OMP_ALLOCATOR: a predefined allocator, or else traits to make one from. */
    uintptr_t allocator;
    struct allocator_trait traits[8];
    int trait_count;

    /* The program may change these three. */
    _Atomic int num_teams, teams_thread_limit;
    _Atomic(char *) affinity_format;
};

/* Returns the settings. The first call reads the environment, and warns of bad values. */
struct omp_settings *settings_get(void);

/* Prints the first values, as OMP_DISPLAY_ENV does. */
void settings_display(void);

/* Returns how many CPUs the process may use. */
int settings_count_cpus(void);
