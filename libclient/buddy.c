#include "libclient/buddy.h"

#include "proto/util.h"

void buddy_init(struct block *root, uint8_t order)
{
    *root = (struct block){ .order = order, .free_order = order };
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than an offset has bits. */
void buddy_deinit(struct block *root, void (*release)(void *owner))
{
    if (root->owner)
        release(root->owner);
    for (int i = 0; root->halves && i < 2; i++)
        buddy_deinit(&root->halves[i], release);
    free(root->halves);
}

static bool split(struct block *block)
{
    block->halves = malloc(2 * sizeof *block->halves);
    for (uint64_t i = 0; block->halves && i < 2; i++) {
        buddy_init(&block->halves[i], block->order - 1);
        block->halves[i].parent = block;
        block->halves[i].offset = block->offset + (i << (block->order - 1));
    }
    return block->halves;
}

/* Brings a changed block's ancestors up to date. Returns the order of the last that it merged. */
static uint8_t update_above(const struct block *changed)
{
    uint8_t merged = changed->order;
    for (struct block *block = changed->parent; block; block = block->parent) {
        const struct block *halves = block->halves;
        block->free_order = MAX(halves[0].free_order, halves[1].free_order);
        if (buddy_is_empty(&halves[0]) && buddy_is_empty(&halves[1])) {
            free(block->halves);
            block->halves = NULL;
            merged = block->free_order = block->order;
        }
    }
    return merged;
}

/* The half with the smaller fit, so that large free blocks stay whole. */
static struct block *better_half(struct block halves[static 2], uint8_t order)
{
    const bool first_fits = halves[0].free_order >= order;
    const bool second_fits = halves[1].free_order >= order;
    return &halves[!first_fits || (second_fits && halves[1].free_order < halves[0].free_order)];
}

struct block *buddy_take(struct block *root, uint8_t order, void *owner)
{
    struct block *block = root;
    while (block->order > order) {
        if (!block->halves && !split(block)) {
            update_above(block);
            return NULL;
        }
        block = better_half(block->halves, order);
    }
    block->owner = owner;
    block->free_order = 0;
    update_above(block);
    return block;
}

uint8_t buddy_give_back(struct block *block)
{
    block->owner = NULL;
    block->free_order = block->order;
    return update_above(block);
}

void *buddy_owner_at(const struct block *root, uint64_t offset)
{
    while (root->halves)
        root = &root->halves[offset >> (root->order - 1) & 1];
    return root->owner;
}
