/*
 * A best-fit allocator over ranges of addresses. None of its records is in the shared memory that
 * it deals out, so a callback that writes out of bounds cannot corrupt it. Every call takes
 * logarithmic time.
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

/* The extents, in two tsearch() trees. A zeroed struct is an allocator with no space. */
struct extents {
    void *by_address;
    void *free_by_size; /* The free extents that extents_take() may use. */
};

/* Frees the allocator's records, and calls free() on every owner. */
void extents_deinit(struct extents *extents);

/* Adds a region as one extent, which is free if `owner` is NULL. Returns NULL if out of memory. */
struct extent *extents_add(struct extents *extents, void *start, size_t size, void *region,
                           void *owner);
void extents_remove(struct extents *extents, struct extent *extent);

/* Allocates an extent. `align` is a power of two. Returns NULL if there is no room or no memory. */
struct extent *extents_take(struct extents *extents, size_t size, size_t align, void *owner);

/* Frees a used extent, and returns the free one that it is now part of. */
struct extent *extents_give_back(struct extents *extents, struct extent *extent, bool is_reusable);

/* Stops extents_take() from using any of the space that is free at this moment. */
void extents_retire_free_space(struct extents *extents);

/* Returns the extent that contains the address, or NULL. */
struct extent *extents_at(const struct extents *extents, uintptr_t address);
