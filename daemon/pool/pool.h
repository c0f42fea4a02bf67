/* The pool: the scheduler, joined to the clients' flows and to the board that they read. */
#pragma once

#include "daemon/pool/trace.h"
#include "daemon/share/shares.h"
#include "daemon/workers/worker_state.h"

/* How often the monitor comes round, while it is needed. */
#define MONITOR_NS (2500 * MICROSECOND)

struct pool_seat {
    /* Statistics, by the seat's workers and the control thread; relaxed. */
    alignas(CACHE_LINE) _Atomic uint64_t chunks;
    _Atomic uint64_t cpu_ns;
    struct trace trace;
};

struct pool {
    struct scheduler *scheduler;
    _Atomic uint32_t seat_count; /* Changed by the control thread. */
    struct pool_seat *seats;
    struct worker_state *workers;  /* By the worker's index. */
    _Atomic uint32_t worker_count; /* Those below may be in use. Raised by a new worker. */
    struct pool_status *status;
    int status_fd;
    struct watch watch;
    /* Set once, by the control thread as it leaves. Jobs offered later stay in their slots. */
    _Atomic bool is_sealed;

    int monitor_fd;            /* A timer, which is readable when the monitor is due. */
    _Atomic bool is_monitored; /* Whoever sets it starts the timer. */
    _Atomic bool is_contended; /* Several flows were at work. A hint, by the monitor; relaxed. */
    /* Set after every few milliseconds of work, with a call of the monitor. See reclaim.h. */
    _Atomic bool has_worked;

    struct shares shares;
    /* By the worker that takes a census; relaxed, since they only steer. */
    _Atomic uint64_t next_sample_ns;
    _Atomic bool was_full[RANK_COUNT];
};

/* Starts the workers, unpinned. The pool must not move. Call pool_deinit() even on failure. */
int pool_init(struct pool *pool, const struct scheduler_options *options, struct error *error);
void pool_deinit(struct pool *pool);

/* As the scheduler's own calls. Jobs may be running. Follow the first with the second. */
uint32_t pool_resize(struct pool *pool, uint32_t seat_count);
int pool_place(struct pool *pool, const struct seat_place *places);
void pool_set_spin(struct pool *pool, uint32_t spin_ns);

/* Whether there is anything to be fair about. */
static inline bool pool_is_shared(const struct pool *pool)
{
    return atomic_load_explicit(&pool->watch.count, memory_order_relaxed) > 1;
}

/* Queues a task of a job that has not ended. */
void pool_queue(struct pool *pool, struct flow *flow, struct task *task);

/* Has the monitor come now, and then for as long as it is needed. Safe in a signal handler. */
void pool_call_monitor(struct pool *pool);

/* The same, but within a round's time. Its reason must have been stored before. */
void pool_keep_monitored(struct pool *pool);

/* Has the workers look at the flow. */
int pool_watch(struct pool *pool, struct flow *flow);

/* The same for its ring, and wakes `seat` for it; or any, given NO_SEAT. */
int pool_answer_doorbell(struct pool *pool, struct flow *flow, uint32_t seat);

/* Stops the account's jobs. Once it has drained, the second lets go of its flows. */
void pool_close_account(struct pool *pool, struct account *account);
void pool_forget_drained(struct pool *pool);
