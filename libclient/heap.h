/*
 * A client's shared memory. Buffers are carved out of arenas: sparse memfds, each as large as all
 * before it, so there are few. Free space is always zero, and its pages go back to the kernel. A
 * mapped file is a region that holds one buffer. So is a WS_INHERIT buffer, and every buffer in
 * WSD_MODE=inline, where it ends at a guard page and starts after one. Not thread-safe.
 */
#pragma once

#include "libclient/buddy.h"
#include "libclient/link.h"
#include "proto/list.h"

/* One mapping. */
struct region {
    char *data;
    size_t size;
    int fd;      /* Kept for the next daemon; or -1. */
    uint64_t id; /* What the daemon knows it by; or 0 if it does not. */
    bool readonly;
    bool is_inherited;
    /* In a child of fork(), a parent's region only keeps its addresses from reuse, if it can. */
    bool is_parents;
    bool is_unmapped;
    size_t guard_size; /* Mapped on each side, and inaccessible. */
    struct block root;
    struct list link; /* In heap.arenas, unless it holds one buffer. */
};

struct allocation {
    struct region *region;
    struct block *block;
    size_t offset, size;
    uint64_t holders; /* The user until it frees it, and each job that uses it. */
    bool freed;
};

#define HEAP_RECENT 16

struct heap {
    struct allocation *recent[HEAP_RECENT]; /* By a hash of their start. None has been freed. */
    struct link *link;                      /* NULL if there is no daemon. */
    void *regions;                          /* A tsearch() tree, by address. */
    struct list arenas;
};

void heap_init(struct heap *heap, struct link *link);

/* Unmaps everything, without telling the daemon. */
void heap_deinit(struct heap *heap);

/* Turns to a daemon that knows none of its regions. */
void heap_move(struct heap *heap, struct link *link);

/* Sees to it that the region has an id. */
int heap_register(struct heap *heap, struct region *region, struct error *error);

/* In a child of fork(), before anything else is mapped. */
void heap_disown(struct heap *heap);

int heap_alloc(struct heap *heap, size_t size, bool is_inherited, void **out, struct error *error);
int heap_map_file(struct heap *heap, int fd, size_t size, void **out, struct error *error);

/* Does nothing unless `data` is the start of a buffer that has not been freed. */
void heap_free(struct heap *heap, const void *data);

/* The buffer whose block has `address`, kept from reuse until heap_let_go(); or NULL. */
struct allocation *heap_hold(struct heap *heap, const void *address);
void heap_let_go(struct heap *heap, struct allocation *allocation);
