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
