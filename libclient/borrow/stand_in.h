/*
 * A thread of the program that works on its own job. It *stands in* for the worker on its CPU: that
 * seat is left asleep, and the thread needs no loan. To the scheduler it is an outside worker.
 */
#pragma once

#include "libclient/borrow/borrower.h"

/* How long a thread that has given way waits for a seat, before it does some work anyway. */
#define MOST_GIVING_WAY_NS (50 * MILLISECOND)

/* Takes an outside worker for this thread, or returns NULL if none can be made. */
struct borrower_thread *stand_in_take(struct borrower *borrower);
void stand_in_put_back(struct borrower_thread *thread);

/*
 * Begins to stand in. Returns false if that goes over a limit which the user has set, because every
 * seat that it allows is busy.
 */
bool stand_in_begin(struct borrower_thread *thread);

/* Stops standing in, or gives up the seat that the thread was handed. It may be called again. */
void stand_in_end(struct borrower_thread *thread, bool will_sleep);

/* Whether a thread that is standing in, or that holds a seat, has to give way to other clients. */
bool stand_in_must_give_way(struct borrower_thread *thread, enum rank rank, uint64_t now);
