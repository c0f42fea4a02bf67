/*
 * A program may be built with ThreadSanitizer although the library is not. The sanitizer then sees
 * the program's accesses and the library's locks, but none of the library's atomics. These two
 * calls tell it where an atomic hands memory from one thread to another, so that it reports no
 * false race.
 */
#pragma once

#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the sanitizer's names. */
__attribute__((weak, visibility("default"))) void __tsan_acquire(void *address);
__attribute__((weak, visibility("default"))) void __tsan_release(void *address);
/* NOLINTEND(bugprone-reserved-identifier) */

/* Where the library is instrumented too, the sanitizer must judge its atomics without help. */
#ifdef __SANITIZE_THREAD__
#define SANITIZER_NEEDS_HELP 0
#else
#define SANITIZER_NEEDS_HELP (__tsan_acquire != NULL)
#endif

/* Comes just before the store that hands memory over. */
static inline void sanitizer_release(const void *address)
{
    if (SANITIZER_NEEDS_HELP)
        __tsan_release((void *)address);
}

/* Comes just after the load that takes it, with the same address. */
static inline void sanitizer_acquire(const void *address)
{
    if (SANITIZER_NEEDS_HELP)
        __tsan_acquire((void *)address);
}
