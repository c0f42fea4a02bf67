/* Threads, mutexes and semaphores, with no more ordering than acquire and release. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "common/base/futex.h"
#include "tests/interleavings/model/model.h"

struct start {
    sem_t ended;
    void *(*run)(void *);
    void *argument;
};

static void count_up(void *object)
{
    _Atomic uint32_t *word = object;
    atomic_fetch_add_explicit(word, 1, memory_order_release);
    futex_wake(word);
}

/* Waits until the word is not `barred`. */
static void count_down(void *object, uint32_t barred)
{
    _Atomic uint32_t *word = object;
    uint32_t seen = barred + 1;
    while (!atomic_compare_exchange_strong_explicit(word, &seen, seen - 1, memory_order_acquire,
                                                    memory_order_relaxed))
        if (seen == barred) {
            futex_wait(word, barred, NO_DEADLINE);
            seen = barred + 1;
        }
}

int sem_post(sem_t *semaphore)
{
    count_up(semaphore);
    return 0;
}

int sem_wait(sem_t *semaphore)
{
    count_down(semaphore, 0);
    return 0;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    count_down(mutex, UINT32_MAX);
    return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    count_up(mutex);
    return 0;
}

static void *run_thread(void *argument)
{
    struct start *start = argument;
    start->run(start->argument);
    sem_post(&start->ended);
    return NULL;
}

int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    (void)attributes;
    struct start *start = model_allocate(sizeof *start);
    start->run = run;
    start->argument = argument;
    *id = (pthread_t)start;
    model_spawn(run_thread, start);
    return 0;
}

int pthread_join(pthread_t id, void **result)
{
    expect(!result);
    return sem_wait(&((struct start *)id)->ended);
}
