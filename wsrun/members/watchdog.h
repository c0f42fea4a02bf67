/*
 * The watchdog is a thread that makes rounds while the process is at work. It tells the daemon that
 * the process is busy, learns from it how to share the pool, and sends members home when their
 * carriers make no progress.
 */
#pragma once

#include "wsrun/members/member.h"

/* The thread's main function. The argument is the struct member_pool. */
void *watchdog_main(void *pool);

/* Has the watchdog make a round now. */
void watchdog_wake(struct member_pool *pool);

/* Returns the most seats that the process could get, as far as is known with no connection. */
uint32_t watchdog_most_seats(void);

/*
 * Returns about how many threads one of the program's threads could have running all at once,
 * itself included. While the watchdog makes no rounds, that is taken to be the most.
 */
uint32_t watchdog_free_seats(void);

/* Has the watchdog call one function, with no lock held, each time that it has set that count. */
typedef void seats_listener(void);
void watchdog_listen(seats_listener *listener);

/* Forgets the count, in a child of fork(). */
void watchdog_forget(void);
