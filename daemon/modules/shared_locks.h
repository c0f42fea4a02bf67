/* The locks that a module's code may hold, and that the daemon and other modules need too. */
#pragma once

#include "common/base/lock.h"

/* Returns the lock for the lists that modules change: their threads, keys and locales. */
pthread_mutex_t *modules_mutex(void);

/*
 * Takes and releases modules_mutex(), the lock of the list of loaders, and the C library's locks.
 * So it blocks while another thread holds one of them.
 */
void shared_locks_await(void);
