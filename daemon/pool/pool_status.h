/* The daemon's side of the board, on which clients read what the seats are doing. */
#pragma once

#include "common/sched/scheduler.h"
#include "proto/shm/layout.h"

/* Returns a descriptor that can only be mapped for reading; or -errno. */
int pool_status_new(struct pool_status **out, struct error *error);
void pool_status_free(struct pool_status *status);

/* Records where the seats are pinned. Given NULL, CPUs are dealt to them in turn. */
void pool_status_place(struct pool_status *status, const struct seat_place *places);

/* For the seat's worker. */
void pool_status_announce(struct pool_status *status, uint32_t seat, enum seat_state state);

/* For the control thread, whose death closes the board too. See pool_status_is_open(). */
void pool_status_open(struct pool_status *status);
void pool_status_close(struct pool_status *status);
