/*
 * An unlock wakes only one of a lock's waiters. If that one is stopped for good before it has taken
 * the lock, the others sleep on though the lock is free. So every stop by force is followed by a
 * call of lock_waiters_wake().
 */
#pragma once

/* Wakes every thread that waits on a private futex, so that it checks again. It takes no lock. */
void lock_waiters_wake(void);
