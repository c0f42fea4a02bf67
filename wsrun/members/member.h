/*
 * The state that the files of this folder share. docs/members.md explains it, and numbers the steps
 * that comments cite. Atomics are sequentially consistent unless their field says otherwise.
 *
 * A *member* is one thread of a team, as the program sees it. A *carrier* is a kernel thread that
 * runs members. Each member has a *home*, which is the carrier whose stack and thread-local storage
 * it uses. A *group* is one of the program's own threads, which is its *first* member, with all the
 * members that work for it. An *adopted* member is a thread that another runtime has started.
 */
#pragma once

#include <semaphore.h>

#include "libclient/borrow/borrower.h"
#include "wsrun/base/context.h"

enum member_state {
    MEMBER_RUNNING, /* Or it is ready to run. */
    MEMBER_WAITING, /* It is about to leave its carrier, and has to be woken. */
    MEMBER_PARKED,
};

/* Why a member has left its carrier. */
enum departure {
    DEPARTURE_WAIT,
    DEPARTURE_YIELD,
    DEPARTURE_HOME,
    DEPARTURE_END,
};

/* What the watchdog has seen of something that should keep changing. */
struct observation {
    uint64_t value, since_ns, cpu_ns;
};

struct carrier {
    struct context context;
    /* These two are set before the carrier runs a member. */
    pid_t tid;
    clockid_t clock;
    /* How often it has taken up a member. It writes this for the watchdog, so it is relaxed. */
    _Atomic uint32_t runs;
    struct borrower_thread *seat; /* The borrower's worker that it is, or NULL for a home. */
    /* The member that has just left, and has yet to be sent on; or NULL. The carrier's own. */
    struct member *departed;

    /* These are for a home. Anyone may call a member that is ready to it (C1). */
    _Atomic(struct member *) called;
    _Atomic uint32_t
        is_asleep; /* A futex. The home sets it (C3), and whoever wakes it clears it. */
    _Atomic bool must_end;

    /* These are the watchdog's own. */
    uint64_t charged_ns;
    uint32_t charged_runs;
};

struct member {
    /* An enum member_state. The member, its carrier and its wakers change it (W1 to W5). */
    alignas(CACHE_LINE) _Atomic uint32_t state;
    /* These two change only for an adopted member, which writes them while it runs at home. */
    struct member_group *group;
    bool is_fiber; /* Whether it can leave its home. */

    /* These are the member's own, and its carrier's while it is suspended. */
    alignas(CACHE_LINE) struct context context;
    enum departure departure;
    bool is_guest; /* Whether it runs on the program's own thread, in place of the first member. */
    uint32_t seen_alerts;
    /* The member may stay on its carrier while this word has this value. */
    const _Atomic uint32_t *loan_word;
    uint32_t loan_value;
    /* Where it runs, or NULL. The carrier writes it, with release order for the watchdog. */
    _Atomic(struct carrier *) carrier;
    struct list ready_link; /* In the group's ready members, or nowhere. Under the group's lock. */
    struct member *next_woken; /* For the thread that has made it ready. */
    bool is_adopted;
    uint32_t holds;   /* See member_hold(). */
    void *home_stack; /* For a first or adopted member that is a fiber. */

    /* These are constant once the member has started. */
    alignas(CACHE_LINE) struct carrier home;
    struct list link; /* In the group's members. Under the pool's lock. */
    pthread_t thread;
    void (*main)(void *argument);
    void *argument;
    sem_t has_started;
};

/* A group is never freed, since seats may still refer to it. A later thread uses it again. */
struct member_group {
    /* These change seldom, and every member reads them. */
    alignas(CACHE_LINE) struct member_pool *pool;
    /* Raising this has each running member call member_attend() at its next checkpoint. */
    _Atomic uint32_t alerts;
    /* Whether members run at home. It is set under the lock, and cleared without it. */
    _Atomic bool is_at_home;
    _Atomic int cpu;       /* Where the first member last began a region. A hint, so relaxed. */
    _Atomic uint32_t size; /* How many members it has. A hint, so relaxed. */
    /* A futex: the seat that is kept idle for the group's homes, plus 1; or 0. Seats write it. */
    _Atomic uint32_t reserved;
    _Atomic bool is_busy; /* Whether its homes are computing. The watchdog writes it. */
    /* While the first home's `runs` is this, the first member runs on the substitute. */
    _Atomic uint64_t displaced_run;
    _Atomic(struct carrier *) substitute;

    /* How many members are ready. It changes under the lock, and spinning members read it. */
    alignas(CACHE_LINE) _Atomic uint32_t ready_count;
    _Atomic uint32_t is_locked; /* The group's lock. See ready.c. */
    struct list ready;

    /* Members raise these three for the watchdog, so they are relaxed. */
    alignas(CACHE_LINE) _Atomic uint64_t takes, progress;
    _Atomic uint32_t awaiting_turn;
    /* The outermost region that is running, or NULL. The first member writes it. */
    _Atomic(const void *) region;
    /* What the first member last gave to group_begin_call(). A hint, so relaxed. */
    _Atomic(const void *) call;
    /* Whether the first member is one of the loans' callers. See seats_count_caller(). */
    _Atomic bool is_counted;
    bool is_watched; /* Whether the group is among the pool's groups. The first member's own. */

    /* The task that brings a seat's worker to the group. Whoever sets the flag queues it. */
    alignas(CACHE_LINE) _Atomic bool is_offered;
    struct task offer;
    struct borrowed_job job; /* The borrower needs a job to queue a task. Nothing else uses it. */

    /* These are under the pool's lock. */
    struct list link, members;
    sigset_t signal_mask;
    pthread_t substitute_thread;
    struct observation queue_seen, first_seen;
    bool was_blocked;
    uint64_t unserved_takes; /* `takes` plus 1, if members were ready outside a region; or 0. */
    _Atomic uint32_t rounds_at_home; /* The first member clears this without the lock. */
    _Atomic bool is_confined;        /* The first member also reads this without the lock. */
    cpu_set_t free_cpus[MAX_CPUS / CPU_SETSIZE], confined_cpus[MAX_CPUS / CPU_SETSIZE];

    struct member first;
};

/* How the process shares the daemon's pool with other clients. */
enum sharing {
    SHARING_FREE,  /* There are seats to spare, so it borrows what it can use. */
    SHARING_EVEN,  /* The pool is crowded with its equals, so it borrows nothing. */
    SHARING_AHEAD, /* The crowd has lower priorities. It borrows, and also reserves a seat. */
    SHARING_TURNS, /* The crowd is mixed. It runs only while it has reserved a seat. */
};

/* A region that has stalled, and so runs at home for a while. */
struct stall {
    _Atomic(const void *) region;
    _Atomic bool is_in_force;
    uint64_t period_ns, end_ns;
    bool is_long; /* Whether it has had to be confined. See confine.h. */
};

#define MAX_STALLS 256

/* There is one of these in a process. */
struct member_pool {
    /*
     * These are set once, under `start_lock`, and before `is_started`. The borrower may stay NULL.
     * A handler for fork() may hold up the connection, and wait for members that need `lock`.
     */
    pthread_mutex_t start_lock;
    struct ws_client *client;
    struct borrower *borrower;
    enum rank rank;
    const char *obstacle; /* Why members cannot be fibers, or NULL. */
    _Atomic bool is_started;

    /* The watchdog and the seats write these four. They only steer, so they are relaxed. */
    _Atomic enum sharing sharing;
    _Atomic uint32_t spin_ns, limit;
    _Atomic bool is_paused;
    struct ticker ticker;   /* The watchdog makes rounds while this runs. */
    _Atomic uint32_t alarm; /* The futex that the watchdog sleeps on. */
    _Atomic bool is_stopping;
    _Atomic uint32_t stall_count; /* How many of `stalls` are in force. The watchdog writes it. */

    alignas(CACHE_LINE) _Atomic uint32_t seats_in_use; /* Each seat's worker counts itself. */

    alignas(CACHE_LINE) pthread_mutex_t lock; /* It is taken before a group's lock. */
    struct list groups, unused_groups;        /* A group is in neither until its first region. */
    uint32_t group_count;                     /* How many groups are in use. */
    struct list unused_members;
    pthread_t watchdog;
    struct stall stalls[MAX_STALLS]; /* The watchdog writes them. */
};

/* The member whose thread-local storage this is, or NULL. */
extern __thread struct member *current_member __attribute__((tls_model("initial-exec")));

static inline bool member_is_first(const struct member *member)
{
    return member == &member->group->first;
}

static inline struct carrier *member_carrier(const struct member *member)
{
    return atomic_load_explicit(&member->carrier, memory_order_acquire);
}

static inline bool group_has_ready(const struct member_group *group)
{
    return atomic_load(&group->ready_count);
}

static inline enum sharing pool_sharing(const struct member_pool *pool)
{
    return atomic_load_explicit(&pool->sharing, memory_order_relaxed);
}

static inline void restore_errno(const int *saved)
{
    errno = *saved;
}

/* Keeps the program's errno through the enclosing block. */
#define KEEP_ERRNO CLEANUP(restore_errno) const int saved_errno_ = errno
