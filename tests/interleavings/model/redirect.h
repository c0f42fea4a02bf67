/* Comes first in every C file, and turns its calls of the C library into calls of the model. */
#pragma once

#define clock_gettime        model_clock_gettime
#define pthread_create       model_pthread_create
#define pthread_join         model_pthread_join
#define pthread_mutex_lock   model_pthread_mutex_lock
#define pthread_mutex_unlock model_pthread_mutex_unlock
#define sem_post             model_sem_post
#define sem_wait             model_sem_wait
#define syscall              model_syscall

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "tests/interleavings/model/model.h"

#define aligned_alloc(alignment, size) model_allocate(size)
#define calloc(count, size)            model_allocate((count) * (size))
#define malloc(size)                   model_allocate(size)
#define mmap(address, size, ...)       model_allocate(size)
#define free(block)                    model_release(block)
#define memcpy(to, from, size)         model_copy(to, from, size)
#define sched_getcpu()                 ((int)model_choose(2))
#define sched_yield()                  model_yield()

#define close(...)                  0
#define fcntl(...)                  0
#define gettid()                    1
#define munmap(...)                 0
#define pthread_setaffinity_np(...) 0
#define pthread_setname_np(...)     0
#define pthread_sigmask(...)        0
#define sched_getaffinity(...)      0
#define timerfd_create(...)         0
#define timerfd_settime(...)        0
