/*
 * Hands out ids for pointers, and finds them again in constant time. An id carries the number of
 * times that its place was used, so a stale one finds nothing. No id is 0. Not thread-safe.
 */
#pragma once

#include <stdint.h>

struct table {
    struct table_place *places;
    uint32_t length; /* Places ever used. */
    uint32_t capacity;
    uint32_t first_free; /* Index + 1, or 0. */
    uint32_t count;      /* Items held. */
};

void table_visit(const struct table *table, void (*visit)(void *item));

/* Calls `release`, unless NULL, on every item, and leaves the table empty. */
void table_clear(struct table *table, void (*release)(void *item));

int table_add(struct table *table, void *item, uint64_t *id);
void *table_find(const struct table *table, uint64_t id);

/* Returns the item, or NULL if there was none. */
void *table_remove(struct table *table, uint64_t id);
