/* A queue of follow-ups that one thread will run, oldest first. It has no lock of its own. */
#pragma once

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <ws/module.h>

#include "common/base/util.h"

/* A follow-up's memory is kept for reuse only if its `room` is at most this. */
#define SPAWN_QUEUE_MAX_KEPT 256

/*
 * Neighbours in memory end up on different threads, which then write them again and again. So this
 * many of a queue's follow-ups have a cache line of unused bytes after them. In a longer queue few
 * neighbours are parted, and the memory matters more.
 */
#define SPAWN_QUEUE_MAX_PADDED 1024

struct follow_up {
    struct follow_up *next;
    int (*fn)(ws_task *task, void *arg);
    size_t room; /* How many bytes `arg` can hold. */
    alignas(16) unsigned char arg[];
};

/* A zeroed queue is empty. */
struct spawn_queue {
    struct follow_up *first, *last;
    size_t count;
};

/* Moves all of `other` to the end of `queue`. */
static inline void spawn_queue_append(struct spawn_queue *queue, struct spawn_queue *other)
{
    if (!other->count)
        return;
    *(queue->count ? &queue->last->next : &queue->first) = other->first;
    queue->last = other->last;
    queue->count += other->count;
    *other = (struct spawn_queue){ 0 };
}

/*
 * Copies a small argument by words. Its fields have just been stored one by one, and the wide load
 * that memcpy() makes would have to wait until those stores reach the cache.
 */
static inline void copy_argument(unsigned char *to, const unsigned char *from, size_t size)
{
    size_t at = 0;
    for (; size <= SPAWN_QUEUE_MAX_KEPT && at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
        memcpy(to + at, from + at, sizeof(uint64_t));
    if (at < size)
        memcpy(to + at, from + at, size - at);
}

/*
 * Appends a follow-up with a copy of `arg`. It reuses `*spent`, the memory of a follow-up that has
 * run, if there is any and it is large enough. Returns false if memory ran out.
 */
static inline bool spawn_queue_add(struct spawn_queue *queue, struct follow_up **spent,
                                   int (*fn)(ws_task *, void *), const void *arg, size_t size)
{
    const size_t padding = queue->count < SPAWN_QUEUE_MAX_PADDED ? CACHE_LINE : 0;
    struct follow_up *follow_up = *spent;
    if (follow_up && size <= follow_up->room)
        *spent = NULL;
    else if (size < PTRDIFF_MAX / 2 && (follow_up = malloc(sizeof *follow_up + size + padding)))
        follow_up->room = size;
    else
        return false;
    follow_up->fn = fn;
    copy_argument(follow_up->arg, arg, size);
    spawn_queue_append(queue, &(struct spawn_queue){ follow_up, follow_up, 1 });
    return true;
}

/* Removes the oldest `count` follow-ups. The count is at least 1, and at most all of them. */
static inline struct spawn_queue spawn_queue_take(struct spawn_queue *queue, size_t count)
{
    struct spawn_queue taken = { queue->first, queue->first, count };
    while (--count)
        taken.last = taken.last->next;
    queue->count -= taken.count;
    queue->first = queue->count ? taken.last->next : NULL;
    return taken;
}

/*
 * Runs a follow-up that was taken from a queue, and returns its value. Its memory is then freed, or
 * left in `*spent` for the caller to reuse or free.
 */
static inline int follow_up_run(struct follow_up *follow_up, struct follow_up **spent,
                                ws_task *task)
{
    const int value = follow_up->fn(task, follow_up->arg);
    if (*spent || follow_up->room > SPAWN_QUEUE_MAX_KEPT)
        free(follow_up);
    else
        *spent = follow_up;
    return value;
}

static inline void spawn_queue_clear(struct spawn_queue *queue)
{
    while (queue->count)
        free(spawn_queue_take(queue, 1).first);
}
