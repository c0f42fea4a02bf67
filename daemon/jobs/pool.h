/* The pool: the scheduler, joined to the clients' rings and to the board that they read. */
#pragma once

#include "daemon/jobs/watch.h"
#include "daemon/sched/scheduler.h"

struct pool_seat {
    /* Statistics, by the seat's workers; relaxed. */
    alignas(CACHE_LINE) _Atomic uint64_t chunks;
    _Atomic uint64_t cpu_ns;
};

/* A worker's own. */
struct pool_worker {
    alignas(CACHE_LINE) struct watch_view *view;
    uint32_t next_ring, next_near_ring;
    uint64_t impartial_ns; /* When it next owes */
    bool owes_turn;        /* a turn to any ring, wherever its waiter is. */
};

struct pool {
    struct scheduler *scheduler;
    uint32_t seat_count;
    struct pool_seat *seats;
    struct pool_worker *workers;
    struct board *board;
    int board_fd;
    struct watch watch;

    /* By the worker that takes a census; relaxed, since they only steer. */
    _Atomic uint64_t next_census_ns;
    _Atomic bool was_full;
};

/* Starts the workers, unpinned. The pool must not move. Call pool_deinit() even on failure. */
int pool_init(struct pool *pool, const struct scheduler_options *options, struct error *error);
void pool_deinit(struct pool *pool);

/* Pins seat i to cpus[i], or none. Only before there are clients. */
int pool_pin(struct pool *pool, const int *cpus);

/* Has the workers poll the account's ring, and wakes `seat` for it; or any, given NO_SEAT. */
int pool_answer_doorbell(struct pool *pool, struct account *account, uint32_t seat);

/* Stops the account's jobs and lets go of its ring. */
void pool_close_account(struct pool *pool, struct account *account);
