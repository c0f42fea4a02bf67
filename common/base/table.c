#include "common/base/table.h"

#include <errno.h>
#include <stdlib.h>

struct table_place {
    void *item;
    uint32_t generation;
    uint32_t next_free;
};

void table_visit(const struct table *table, void (*visit)(void *item))
{
    for (uint32_t i = 0; i < table->length; i++)
        if (table->places[i].item)
            visit(table->places[i].item);
}

void table_clear(struct table *table, void (*release)(void *item))
{
    if (release)
        table_visit(table, release);
    free(table->places);
    *table = (struct table){ 0 };
}

static int add_free_place(struct table *table)
{
    if (table->length == table->capacity) {
        if (table->capacity > UINT32_MAX / 2)
            return -ENOMEM;
        const uint32_t capacity = table->capacity ? 2 * table->capacity : 8;
        struct table_place *places = reallocarray(table->places, capacity, sizeof *places);
        if (!places)
            return -ENOMEM;
        table->places = places;
        table->capacity = capacity;
    }
    table->places[table->length++] = (struct table_place){ 0 };
    table->first_free = table->length;
    return 0;
}

int table_add(struct table *table, void *item, uint64_t *id)
{
    if (!table->first_free && add_free_place(table) < 0)
        return -ENOMEM;
    struct table_place *place = &table->places[table->first_free - 1];
    *id = (uint64_t)place->generation << 32 | table->first_free;
    table->first_free = place->next_free;
    table->count++;
    place->item = item;
    return 0;
}

void *table_find(const struct table *table, uint64_t id)
{
    const uint32_t index = (uint32_t)id - 1;
    if (index >= table->length || table->places[index].generation != id >> 32)
        return NULL;
    return table->places[index].item;
}

void *table_remove(struct table *table, uint64_t id)
{
    void *item = table_find(table, id);
    if (!item)
        return NULL;
    struct table_place *place = &table->places[(uint32_t)id - 1];
    *place = (struct table_place){ NULL, place->generation + 1, table->first_free };
    table->first_free = (uint32_t)id;
    table->count--;
    return item;
}
