/*
 * A buddy allocator over offsets, as a tree that has a node only where the space is split. None of
 * it is in the shared memory that it deals out, so a callback's stray write cannot corrupt it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The 2^order bytes at `offset`. It is split in halves, or used, or free. */
struct block {
    struct block *parent;
    struct block *halves; /* Two of them, or NULL. */
    uint64_t offset;
    uint8_t order;      /* At least 1. */
    uint8_t free_order; /* Of the largest free block within, or 0. */
    void *owner;        /* Not NULL if it is used. */
};

void buddy_init(struct block *root, uint8_t order);

/* Calls `release` on the owner of every used block. */
void buddy_deinit(struct block *root, void (*release)(void *owner));

/* Needs root->free_order >= order. Returns NULL if out of memory. */
struct block *buddy_take(struct block *root, uint8_t order, void *owner);

/* Frees a used block, and returns the order of the free block that it is now part of. */
uint8_t buddy_give_back(struct block *block);

/* The owner of the block that has `offset`, or NULL if that is free. */
void *buddy_owner_at(const struct block *root, uint64_t offset);

static inline bool buddy_is_empty(const struct block *root)
{
    return root->free_order == root->order;
}
