/*
 * Stopping a thread for good, where it stands: when a callback crashes or exits, or its job is
 * poisoned. Nothing is unwound and the stack stays mapped, since other threads may have pointers
 * into it. The thread only says why, and the patrol does the rest.
 */
#pragma once

#include "daemon/jobs/post.h"

/* After a fault, SIGALRM comes this soon unless it is called off: the thread may have held a lock.
 */
#define FAULT_ALARM_S 5

/* Once for the process, and once on each worker. A signal stack is left in `post`, for free(). */
void fault_prepare(void);
void fault_prepare_thread(struct post *post);

/* From now on this thread's faults are those of the post's job. With NULL they end the process. */
void fault_contain(struct post *post);

_Noreturn void fault_retire(void);

/* Ends the thread's sleep, or retires it if it must. Needs the post's lock. */
void fault_nudge(const struct post *post);
