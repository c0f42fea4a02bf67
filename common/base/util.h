/* Small helpers: scope clean-up, arithmetic, and the clock that the daemon and its clients read. */
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h> /* MIN and MAX */
#include <time.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function), unused))
#define COUNT_OF(array)   (sizeof(array) / sizeof((array)[0]))

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define CACHE_LINE 64

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND      UINT64_C(1000000000)
#define NO_DEADLINE ((uint64_t)INT64_MAX)

static inline void closep(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}

/* Moves a descriptor out of a variable that would otherwise close it. */
static inline int take_fd(int *fd)
{
    const int taken = *fd;
    *fd = -1;
    return taken;
}

/*
 * Whether a struct of `size` bytes, from a later version of a header, has any byte other than 0
 * after the first `known`.
 */
static inline bool sets_unknown_fields(const void *object, size_t known, size_t size)
{
    for (size_t i = known; i < size; i++)
        if (((const char *)object)[i])
            return true;
    return false;
}

/*
 * Takes a struct that begins with its own size as a uint64_t. If it is from an earlier version of a
 * header, this copies it to `room`, fills that up with zeros and returns it. Otherwise, and for
 * NULL or a size that no version has, it returns the struct itself.
 */
static inline const void *widen_struct(const void *object, void *room, uint64_t known)
{
    const uint64_t size = object ? *(const uint64_t *)object : known;
    if (size >= known || size < 2 * sizeof size || size % sizeof size)
        return object;
    memcpy(memset(room, 0, known), object, size);
    return memcpy(room, &known, sizeof known);
}

/* Maps zeroed memory, which costs nothing until it is touched. Returns NULL on failure. */
static inline void *map_zeros(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static inline uint64_t divide_up(uint64_t dividend, uint64_t divisor)
{
    return dividend / divisor + (dividend % divisor != 0);
}

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec time = { 0 };
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* Returns the time `ms` from now. It saturates at NO_DEADLINE, so any `ms` is safe. */
static inline uint64_t deadline_after(uint64_t ms)
{
    const uint64_t now = now_ns();
    return ms < (NO_DEADLINE - now) / MILLISECOND ? now + ms * MILLISECOND : NO_DEADLINE;
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){ .tv_sec = (time_t)(ns / SECOND), .tv_nsec = (long)(ns % SECOND) };
}

/* Returns a deadline on the wall clock, which is the one that POSIX's timed waits use. */
static inline struct timespec wall_time_of(uint64_t deadline_ns)
{
    const uint64_t now = now_ns();
    return timespec_of(clock_ns(CLOCK_REALTIME) + MAX(deadline_ns, now) - now);
}
