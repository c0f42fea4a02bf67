/* The daemon's side of the board, on which clients read what the seats are doing. */
#pragma once

#include "common/sched/scheduler.h"
#include "proto/shm/layout.h"

/* Returns a descriptor that can only be mapped for reading; or -errno. */
int board_new(struct board **out, struct error *error);
void board_free(struct board *board);

/* Records where the seats are pinned. Given NULL, CPUs are dealt to them in turn. */
void board_place(struct board *board, const struct seat_place *places);

/* For the seat's worker. */
void board_announce(struct board *board, uint32_t seat, enum seat_state state);

/* For the control thread, whose death closes the board too. See board_is_open(). */
void board_open(struct board *board);
void board_close(struct board *board);
