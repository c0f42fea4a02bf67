/*
 * Teams, and the task that each member is running. A team outlives its region: the member that
 * started it keeps it, with its other members, for the next. Outside any region a thread has an
 * *initial* team of its own, with one member, so no construct has a special case for that.
 *
 * Atomics are sequentially consistent unless their field says otherwise.
 */
#pragma once

#include "common/sched/deque.h"
#include "wsrun/base/report.h"
#include "wsrun/members/group.h"
#include "wsrun/openmp/teams/iterations.h"
#include "wsrun/openmp/teams/settings.h"

/* The private copies for a worksharing construct's task reductions, which may outlast its share. */
struct shared_copies {
    _Atomic uint32_t references; /* One for the share, and one for each member's group. */
    uintptr_t blocks;
};

/* A `taskgroup` region, or the group that a construct with a task reduction implies. */
struct task_group {
    struct task_group *outer;
    struct member *owner; /* Who waits at its end. */
    uint64_t owner_id;    /* The task that waits there. See task_id(). */
    uintptr_t *reductions;
    struct shared_copies *copies; /* NULL unless a worksharing construct implies the group. */
    _Atomic bool is_cancelled;
    _Atomic uint64_t unfinished; /* Its deferred tasks that have not completed. */
};

/* A task that has begun to run. Only its member uses it. */
struct omp_task {
    struct team_member *self;
    struct task_group *group;
    struct controls controls;
    void *children; /* A struct children, once it has a deferred child. */
    uint64_t id;
    int64_t mark;     /* What its member's deque has from this index on descends from this task. */
    uint32_t created; /* About how many tasks it has created. */
    uint16_t depth; /* How many explicit tasks were run at once, one inside another, to reach it. */
    bool is_explicit, is_final;
};

/* The part of a worksharing construct that the team shares. See work_share.h. */
struct work_share {
    /* The first member to reach the construct sets these, and then publishes it. */
    alignas(CACHE_LINE) struct iterations loop;
    uint64_t chunk, chunk_count;
    enum schedule schedule;
    bool is_ordered, is_monotonic;
    void *memory; /* What the compiler's own code has asked for. */
    struct shared_copies *copies;
    void *doacross; /* A struct doacross. */
    _Atomic bool has_batches;

    /* How many chunks have been claimed; or iterations, if the schedule is guided. */
    alignas(CACHE_LINE) _Atomic uint64_t claimed;

    alignas(CACHE_LINE) _Atomic(struct work_share *) next;
    _Atomic uint32_t departures; /* How many members have gone on to the next. */
    _Atomic uint64_t turn;       /* The first iteration whose `ordered` region may be to come. */
    _Atomic(void *) copied;      /* What a `single` region has for `copyprivate`. */
};

/* A member's progress in its loop. */
struct loop_state {
    uint64_t chunks;     /* How many chunks it has taken, or how many claims it has made. */
    uint64_t begin, end; /* The iterations of its chunk, while it owes the turn for `ordered`. */
    uint64_t timed_ns;
    uint32_t batch_size;
    bool has_batch, has_last_chunk, is_exhausted, is_done;
};

/* Task ids have room for this many members. The kernel allows fewer threads anyway. */
#define MOST_MEMBERS (1 << 20)

/* A large team's members count their arrivals in a tree. See team_arrive(). */
#define ARRIVAL_FAN_IN 8
#define ARRIVAL_LEVELS 6 /* Below the team's own count, for MOST_MEMBERS. */

enum arrival {
    ARRIVAL_AT_BARRIER,
    ARRIVAL_AT_END, /* Of the region. The first member only waits there, and does not arrive. */
    ARRIVAL_KINDS,
};

/* One member's place in one team. Its fields are that member's own unless they say otherwise. */
struct team_member {
    /* These three are constant while the team's first member is inside a region. */
    alignas(CACHE_LINE) struct team *team;
    uint32_t number;
    _Atomic(struct member *) member;

    alignas(CACHE_LINE) struct member *own_member; /* The same, on a line that only it reads. */
    uint32_t size, epoch;               /* Of the region that it is in, or was in last. */
    uint32_t barriers, singles, shares; /* How many it has reached in that region. */
    uint32_t most_queued, credit;       /* See should_defer() in task.c. */
    bool allows_cancellation;
    uint64_t last_id;
    uint64_t displayed; /* What OMP_DISPLAY_AFFINITY last saw of it. */
    struct work_share *share, *last_share;
    struct loop_state loop;
    struct team *inner; /* The team for the regions that it starts, or NULL. */
    struct omp_task implicit;

    /* For each block of members that it is the first of, how many have arrived. They all write. */
    alignas(CACHE_LINE) _Atomic uint32_t arrived[ARRIVAL_KINDS][ARRIVAL_LEVELS];

    /* Chunks of a dynamic loop that it has claimed, and that others may steal. See schedule.c. */
    alignas(CACHE_LINE) _Atomic uint64_t batch, batch_start;
    _Atomic(const struct work_share *) batch_share;

    /* It writes these for the members that look for tasks. See task_pool.c. */
    alignas(CACHE_LINE) _Atomic uint64_t wanted, served_parent, served_group;
    _Atomic uint32_t served_serial;
    struct deque deque;
};

struct team {
    /* The first member writes these for each region, and `start` last. */
    alignas(CACHE_LINE) _Atomic uint64_t start; /* The epoch in the high half, and the size. */
    _Atomic uint32_t epoch;                     /* How many regions there have been. */
    uint32_t finish_target;
    void (*body)(void *data); /* NULL tells the members to end. */
    void *data;
    struct task_group *group;
    struct work_share *combined; /* The loop or sections that the region begins in, or NULL. */

    /* The first member writes these between regions, and only if they change. */
    alignas(CACHE_LINE) struct controls controls;
    struct team_member
        *outer; /* The member that started the region, or NULL for an initial team. */
    struct team *initial;
    _Atomic(struct team_member **) members;
    uint32_t level, active_level;

    /* Any member may set these, and the first clears them between regions. */
    alignas(CACHE_LINE) _Atomic bool has_tasks, is_cancelled;
    _Atomic bool is_work_cancelled; /* The next barrier clears this one. */
    const struct omp_settings *settings;
    /* These two are for an initial team. A `teams` construct sets them. */
    int league_number, league_size;

    /* How many members have ever finished a region, not counting the first. */
    alignas(CACHE_LINE) _Atomic uint32_t finished;
    /* How many arrivals at barriers the region has had, and how many barriers have ended. */
    alignas(CACHE_LINE) _Atomic uint32_t arrivals, near_releases;
    alignas(CACHE_LINE) _Atomic uint32_t far_releases;

    alignas(CACHE_LINE) _Atomic uint32_t singles; /* How many `single` regions have been taken. */
    _Atomic(struct work_share *) first_share, oldest_share, spare_share;

    alignas(CACHE_LINE) _Atomic uint64_t unfinished; /* Deferred tasks that have not completed. */
    _Atomic(struct member *) closer;                 /* The member that waits for that to be 0. */
    alignas(CACHE_LINE) _Atomic uint32_t idle;       /* How many members wait for a task. */
    /* Tasks that have a priority, or that no member's deque could take. Under the lock. */
    _Atomic uint32_t shared_count;
    pthread_mutex_t shared_lock;
    struct list shared;
    _Atomic uint32_t visitors; /* How many threads are completing a task by fulfilling its event. */

    /* These are the first member's own. */
    alignas(CACHE_LINE) struct omp_task *outer_task;
    void (*next_body)(void *data); /* These three are what region_start() publishes. */
    void *next_data;
    uint32_t next_target;
    uint32_t size, member_count, capacity;
    bool is_outermost; /* Whether its region is the one that the member's group knows of. */
    uint32_t counted;  /* How many of its members are counted in `extra_threads`. */
    /* For an initial team: how many members its regions have added, if there is a limit. */
    _Atomic uint32_t extra_threads;
};

extern __thread struct omp_task *current_task __attribute__((tls_model("initial-exec")));

/* Gives the calling thread its initial team, and returns that team's task. */
struct omp_task *team_adopt_thread(void);

static inline struct omp_task *task_current(void)
{
    return __builtin_expect(!!current_task, 1) ? current_task : team_adopt_thread();
}

/* Has `finish` called for the initial team of each thread that exits, before that is freed. */
void team_on_thread_exit(void (*finish)(struct team *team));

static inline struct team_member *team_member_at(const struct team *team, uint32_t number)
{
    return atomic_load(&team->members)[number];
}

/* Returns the member's inner team, and makes that if need be. */
struct team *team_inner(struct team_member *self);

/* Starts members until the team has that many. Each calls main() with its struct team_member. */
void team_grow(struct team *team, uint32_t count, void (*main)(void *));

/* Ends the members of a team that is in no region, and frees it. Accepts NULL. */
void team_free(struct team *team);

/*
 * Counts the member in its block of ARRIVAL_FAN_IN members. The last of those counts them all in
 * the block of blocks, and so on, so that no cache line has many writers. Returns how many members
 * this one must add to the team's own count, which is 0 if a later one will.
 */
static inline uint32_t team_arrive(const struct team_member *self, enum arrival kind)
{
    uint32_t count = 1;
    for (uint32_t level = 0, width = ARRIVAL_FAN_IN; width < self->size;
         level++, width *= ARRIVAL_FAN_IN) {
        const uint32_t first = self->number & -width;
        const uint32_t all = MIN(width, self->size - first) - (kind == ARRIVAL_AT_END && !first);
        _Atomic uint32_t *arrived = &team_member_at(self->team, first)->arrived[kind][level];
        if (atomic_fetch_add(arrived, count) + count != all)
            return 0;
        /* Relaxed: nobody arrives again until the team's count has included these. */
        atomic_store_explicit(arrived, 0, memory_order_relaxed);
        count = all;
    }
    return count;
}

/* Wakes the other members of the region. */
static inline void team_wake(const struct team_member *self)
{
    struct team_member **members = atomic_load(&self->team->members);
    struct wake_batch batch = { 0 };
    for (uint32_t number = 0; number < self->size; number++)
        if (number != self->number)
            wake_batch_add(&batch,
                           atomic_load_explicit(&members[number]->member, memory_order_relaxed));
    wake_batch_end(&batch);
}

/* Sets up a member for a region, and makes the implicit task the current one. */
void team_member_begin(struct team_member *self, uint64_t start);

static inline uint64_t team_start_word(uint32_t epoch, uint32_t size)
{
    return (uint64_t)epoch << 32 | size;
}
