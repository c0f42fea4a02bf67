/* The daemon's side of the pool status, the shared memory where clients read the seats' states. */
#pragma once

#include "common/sched/scheduler.h"
#include "proto/shm/layout.h"

/* Creates the pool status. Returns a descriptor that can only be mapped for reading, or -errno. */
int pool_status_new(struct pool_status **out, struct error *error);
void pool_status_free(struct pool_status *status);

/* Records where the seats are pinned. Given NULL, CPUs are dealt to them in turn. */
void pool_status_place(struct pool_status *status, const struct seat_place *places);

/* Publishes a seat's new state. Only the seat's holder may call this. */
void pool_status_announce(struct pool_status *status, uint32_t seat, enum seat_state state);

/*
 * These two tell clients whether the pool takes jobs; see pool_status_is_open(). Only the control
 * thread may call them, and its death closes the pool status too.
 */
void pool_status_open(struct pool_status *status);
void pool_status_close(struct pool_status *status);
