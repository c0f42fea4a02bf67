/*
 * A client's shared memory. Buffers are carved out of arenas, which are sparse memfds. Arenas grow
 * with the heap, so there are few, but slowly enough that a buffer takes about as much address
 * space as it would from malloc(). Free space is always zero, and its pages go back to the kernel.
 *
 * A mapped file is a region that holds one buffer. So is a buffer with flags, and every buffer in
 * WSD_MODE=inline, where it ends at a guard page and starts after one.
 *
 * The heap is not thread-safe, and never waits for the daemon.
 */
#pragma once

#include "libclient/connection/connection.h"
#include "libclient/memory/backing.h"
#include "libclient/memory/extents.h"

/* One mapping. */
struct region {
    char *data;
    size_t size;
    struct backing backing;
    uint64_t id; /* The daemon's id for the region, or 0 if it is not registered. */
    bool is_arena;
    bool is_refused; /* The daemon refused the region, so it is not kept once it is empty. */
    bool readonly;
    bool is_inherited, is_exported;
    bool is_users_file; /* Whether it is from ws_map_file() or ws_map_fd(). */
    /*
     * Whether this is a child of fork(), and the region is its parent's. The child lacks the
     * memory, and only reserves the addresses so that they are not reused.
     */
    bool is_parents;
    /* Whether the addresses of a parent's region could not be reserved. */
    bool is_unmapped;
    size_t guard_size; /* The size of the inaccessible guard on each side, or 0. */
};

/* One buffer. */
struct allocation {
    struct region *region;
    struct extent *extent;
    size_t offset, size;
    uint64_t holders;         /* Counts the user until it frees the buffer, and each job. */
    uint64_t overdue_holders; /* How many of those jobs are overdue. See future_give_up(). */
    bool freed;
};

#define HEAP_RECENT 16

struct heap {
    /* A cache for heap_hold(), indexed by a hash of the address. No buffer in it has been freed. */
    struct allocation *recent[HEAP_RECENT];
    struct connection *connection; /* NULL if there is no daemon. */
    void *regions;                 /* A tsearch() tree, by address. */
    void *copies_out; /* A tsearch() tree of the copies that are still to be copied back. */
    struct extents extents;
    size_t arena_bytes, inherited_bytes;
    struct region *spare; /* The arena that was last found empty and kept, or NULL. */
};

void heap_init(struct heap *heap, struct connection *connection);

/*
 * Stops counting the arenas, in the heap's size and in the OOM score. It is for arenas that are
 * about to be unmapped, or that are a parent's.
 */
void heap_forget_arenas(struct heap *heap);

/* Unmaps everything, without telling the daemon. */
void heap_deinit(struct heap *heap);

/* Switches the heap to the connection of a new daemon, which knows none of its regions. */
void heap_move(struct heap *heap, struct connection *connection);

/*
 * Gives up the parent's regions in a child of fork(), except those of WS_INHERIT buffers. Call it
 * before anything else is mapped.
 */
void heap_disown(struct heap *heap);

/* `flags` are those of ws_alloc_flags(). */
int heap_alloc(struct heap *heap, size_t size, uint32_t flags, struct allocation **out,
               struct error *error);
int heap_map_file(struct heap *heap, int fd, size_t size, bool readonly, struct allocation **out,
                  struct error *error);

static inline void *allocation_data(const struct allocation *allocation)
{
    return allocation->region->data + allocation->offset;
}

/*
 * Frees a buffer once no job holds it. Does nothing unless `data` is the start of a buffer that has
 * not been freed.
 */
void heap_free(struct heap *heap, const void *data);

/* Returns the buffer whose extent has `address`, or NULL. It is not reused until heap_release(). */
struct allocation *heap_hold(struct heap *heap, const void *address);
void heap_release(struct heap *heap, struct allocation *allocation);
