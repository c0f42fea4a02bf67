/*
 * A table that hands out ids for pointers, and finds them again in constant time. An id includes
 * the number of times that its place has been used, so a stale id finds nothing. No id is 0. A
 * zeroed table is empty. It is not thread-safe.
 */
#pragma once

#include <stdint.h>

struct table {
    struct table_place *places;
    uint32_t length; /* How many places have ever been used. */
    uint32_t capacity;
    uint32_t first_free; /* The index of the first free place plus 1, or 0 if there is none. */
    uint32_t count;      /* How many items the table holds. */
};

void table_visit(const struct table *table, void (*visit)(void *item));

/* Calls `release`, unless NULL, on every item, and leaves the table empty. */
void table_clear(struct table *table, void (*release)(void *item));

int table_add(struct table *table, void *item, uint64_t *id);
void *table_find(const struct table *table, uint64_t id);

/* Removes the item with that id and returns it, or returns NULL if there is none. */
void *table_remove(struct table *table, uint64_t id);
