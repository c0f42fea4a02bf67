/*
 * An unlock wakes only one of a lock's waiters. If that one is stopped for good before it has taken
 * the lock, the others sleep on though the lock is free. So every stop is followed by this call.
 */
#pragma once

/* Makes each thread that waits on a private futex look again. It takes no lock itself. */
void lock_waiters_wake(void);
