/*
 * The jobs that the library *holds*, because no daemon can. A local job is held until it ends. A
 * job for the daemon is held while it comes after a held job, and is then sent. jobs/held.h and
 * jobs/relay.h have the functions. All fields are under the client's lock.
 */
#pragma once

#include "common/base/timers.h"
#include "libclient/borrow/borrower.h"
#include "libclient/connection/notifications.h"
#include "libclient/handle/call.h"

enum held_state {
    HELD_WAITING, /* It waits for its predecessors or, if it is a stream, for more batches. */
    HELD_READY,   /* It is in `to_end` or `to_send`. */
    HELD_STARTED, /* The borrower has it, or the relay is sending it. */
};

struct held_job {
    struct borrowed_job job; /* For a job of the daemon's, only `after` and the status are used. */
    ws_future *future;
    enum held_state state;
    struct list link; /* In one of the lists of struct held_jobs. */
    struct timer timer;
    struct outgoing_job *outgoing; /* NULL for a local job. */
    alignas(16) uint8_t data[];    /* The job's arguments, and then its ranges. */
};

/* One client's held jobs, and the state of its relay. */
struct held_jobs {
    struct list others;  /* The jobs that are in neither of the next two lists. */
    struct list to_end;  /* The jobs that have no code to run, and have only to settle. */
    struct list to_send; /* The jobs that the relay is to send to the daemon. */
    bool is_ending;      /* Whether a thread is working through `to_end`. */
    bool is_disconnecting;
    struct timers timers;

    /* A futex that changes when a future settles, if any thread is asleep on it. */
    _Atomic uint32_t settled_count;
    unsigned sleepers;

    bool has_relay;
    pthread_t relay;
    struct list watched;           /* The daemon's futures that the relay is to settle. */
    struct notifications arrivals; /* Tells the relay which of those have been answered. */
    struct notification wake_up;   /* Is posted there to have the relay look at the rest. */
};

static inline void held_jobs_init(struct held_jobs *held)
{
    *held = (struct held_jobs){ 0 };
    list_init(&held->others);
    list_init(&held->to_end);
    list_init(&held->to_send);
    list_init(&held->watched);
    notifications_init(&held->arrivals);
    held->wake_up.armed = true;
    list_init(&held->wake_up.link);
}

static inline void held_jobs_deinit(struct held_jobs *held)
{
    timers_deinit(&held->timers);
    notifications_deinit(&held->arrivals);
}
