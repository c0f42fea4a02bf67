/*
 * The pool: the scheduler, the flows that it serves, and the status that clients read. This is the
 * state that workers and the control thread share. workers/dispatch.h starts and stops it.
 */
#pragma once

#include "daemon/pool/trace.h"
#include "daemon/share/shares.h"

/* How often the monitor makes a round, while it is needed. */
#define MONITOR_NS (2500 * MICROSECOND)

struct pool_seat {
    /* Statistics, written by the seat's workers and by the control thread. They are relaxed. */
    alignas(CACHE_LINE) _Atomic uint64_t chunks;
    _Atomic uint64_t cpu_ns;
    struct trace trace;
};

struct pool {
    struct scheduler *scheduler;
    const struct host *host;     /* The runtime's host for the pool's jobs. */
    _Atomic uint32_t seat_count; /* The control thread changes it. */
    struct pool_seat *seats;
    struct pool_status *status;
    int status_fd;
    struct watch watch;
    /*
     * Set once, by the control thread at the end of a drain. Jobs that are offered later stay in
     * their slots. ring_take() counts a job as active and then reads this, while the drain sets
     * this and then looks for active jobs, so one of the two sees the other.
     */
    _Atomic bool is_sealed;

    struct ticker monitor_ticker; /* Each tick is a round of the monitor. */
    /* Whether several flows were at work. A hint, written by the monitor, so relaxed. */
    _Atomic bool is_contended;
    /*
     * Set by a meter after every few milliseconds of work, which also wakes the monitor. The
     * control thread clears it. See reclaim.h.
     */
    _Atomic bool has_worked;

    struct shares shares;
    /*
     * When the next load sample is due, and whether the last one found as many busy flows of each
     * rank or above as seats. The worker that samples writes them. They only steer, so they may be
     * relaxed.
     */
    _Atomic uint64_t next_sample_ns;
    _Atomic bool was_full[RANK_COUNT];
    /* The time until which some flow counts as held to a part of the seats. It is written likewise.
     */
    _Atomic uint64_t divided_until;
};

/* Starts the workers, unpinned. The pool must not move. Call pool_deinit() even on failure. */
int pool_init(struct pool *pool, const struct scheduler_options *options,
              const struct task_source *source, const struct host *host, struct error *error);
void pool_deinit(struct pool *pool);

/*
 * These three call scheduler_resize(), scheduler_place() and scheduler_set_spin(), and keep the
 * pool status up to date. Jobs may be running. Place the seats again after a resize.
 */
uint32_t pool_resize(struct pool *pool, uint32_t seat_count);
int pool_place(struct pool *pool, const struct seat_place *places);
void pool_set_spin(struct pool *pool, uint32_t spin_ns);

/* Whether more than one flow is watched, so that there is something to be fair about. */
static inline bool pool_is_shared(const struct pool *pool)
{
    return atomic_load_explicit(&pool->watch.count, memory_order_relaxed) > 1;
}

/* Has the monitor make a round now, unless it is making rounds already. */
static inline void pool_wake_monitor(struct pool *pool)
{
    if (!atomic_load(&pool->monitor_ticker.is_running))
        ticker_fire(&pool->monitor_ticker);
}

/* Has the workers look at the flow from now on. Fails only with -ENOMEM. */
int pool_watch(struct pool *pool, struct flow *flow);

/* Wakes an idle seat that the client can use for each loan that the flow wants (step A3). */
void pool_wake_lenders(struct pool *pool, const struct flow *flow);

/* Has the workers and the monitor act on a change in what the account may have. */
void pool_look_again(struct pool *pool, const struct account *account);

/* Watches a flow whose ring has a new job, and wakes `seat` for it; or any seat, given NO_SEAT. */
int pool_answer_doorbell(struct pool *pool, struct flow *flow, uint32_t seat);

/* Stops watching the flows of the accounts that have drained. */
void pool_forget_drained(struct pool *pool);
