/* The locks that a module's code may hold, and that the daemon and other modules need too. */
#pragma once

#include "common/base/lock.h"

/* For the lists in this folder that modules change: their threads, their keys and their locales. */
pthread_mutex_t *modules_mutex(void);

/* Takes and releases that lock, and those of the C library. It blocks while one of them is held. */
void shared_locks_await(void);
