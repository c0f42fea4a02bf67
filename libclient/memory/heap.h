/*
 * A client's shared memory. Buffers are carved out of arenas, which are sparse memfds. Arenas grow
 * with the heap, so there are few, but slowly enough that a buffer takes about as much address
 * space as it would from malloc(). Free space is always zero, and its pages go back to the kernel.
 *
 * A mapped file is a region that holds one buffer. So is a WS_INHERIT buffer, and every buffer in
 * WSD_MODE=inline, where it ends at a guard page and starts after one.
 *
 * The heap is not thread-safe, and never waits for the daemon.
 */
#pragma once

#include "libclient/connection/connection.h"
#include "libclient/memory/extents.h"

/* One mapping. */
struct region {
    char *data;
    size_t size;
    struct kept_fd file; /* Kept for the next daemon. */
    uint64_t id;         /* What the daemon knows it by; or 0 if it does not. */
    bool is_arena;
    bool is_refused; /* The daemon would not take it, so it is not kept once it is empty. */
    bool readonly;
    bool is_inherited;
    /* In a child of fork(), a parent's region only keeps its addresses from reuse, if it can. */
    bool is_parents;
    bool is_unmapped;
    size_t guard_size; /* Mapped on each side, and inaccessible. */
};

struct allocation {
    struct region *region;
    struct extent *extent;
    size_t offset, size;
    uint64_t holders;         /* The user until it frees it, and each job that uses it. */
    uint64_t overdue_holders; /* Of those jobs, the ones that were given up on. */
    bool freed;
};

#define HEAP_RECENT 16

struct heap {
    struct allocation *recent[HEAP_RECENT]; /* By a hash of their start. None has been freed. */
    struct connection *connection;          /* NULL if there is no daemon. */
    void *regions;                          /* A tsearch() tree, by address. */
    void *copies_out; /* A tsearch() tree of the copies that are still to be copied back. */
    struct extents extents;
    size_t arena_bytes, inherited_bytes;
    struct region *spare; /* The arena that was last found empty and kept, or NULL. */
};

void heap_init(struct heap *heap, struct connection *connection);

/* For a heap whose arenas are about to be unmapped, or are a parent's: stops counting them. */
void heap_forget_arenas(struct heap *heap);

/* Unmaps everything, without telling the daemon. */
void heap_deinit(struct heap *heap);

/* Turns to a daemon that knows none of its regions. */
void heap_move(struct heap *heap, struct connection *connection);

/* In a child of fork(), before anything else is mapped. */
void heap_disown(struct heap *heap);

int heap_alloc(struct heap *heap, size_t size, bool is_inherited, struct allocation **out,
               struct error *error);
int heap_map_file(struct heap *heap, int fd, size_t size, struct allocation **out,
                  struct error *error);

static inline void *allocation_data(const struct allocation *allocation)
{
    return allocation->region->data + allocation->offset;
}

/* Does nothing unless `data` is the start of a buffer that has not been freed. */
void heap_free(struct heap *heap, const void *data);

/* The buffer whose extent has `address`, kept from reuse until heap_release(); or NULL. */
struct allocation *heap_hold(struct heap *heap, const void *address);
void heap_release(struct heap *heap, struct allocation *allocation);
