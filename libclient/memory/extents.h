/*
 * A best-fit allocator over ranges of addresses. None of its records is in the shared memory that
 * it deals out, so a callback's stray write cannot corrupt it. Every call takes logarithmic time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A stretch of one region, which is either used or free. No two free ones adjoin. */
struct extent {
    uintptr_t start;
    size_t size;
    void *region;
    void *owner; /* NULL if it is free. */
};

/* These are tsearch() trees. Zeroed, it has no space. */
struct extents {
    void *by_address;
    void *free_by_size; /* Those that extents_take() may use. */
};

/* Calls free() on every owner. */
void extents_deinit(struct extents *extents);

/* Adds a region as one extent, for extents_take() if `owner` is NULL. NULL: out of memory. */
struct extent *extents_add(struct extents *extents, void *start, size_t size, void *region,
                           void *owner);
void extents_remove(struct extents *extents, struct extent *extent);

/* `align` is a power of two. NULL: there is no room, or no memory. */
struct extent *extents_take(struct extents *extents, size_t size, size_t align, void *owner);

/* Frees a used extent, and returns the free one that it is now part of. */
struct extent *extents_give_back(struct extents *extents, struct extent *extent, bool is_reusable);

/* From now on none of the space that is free at this moment is used. */
void extents_retire_free_space(struct extents *extents);

/* The extent that has the address, or NULL. */
struct extent *extents_at(const struct extents *extents, uintptr_t address);
