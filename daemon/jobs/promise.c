#include "daemon/jobs/promise.h"

#include <stdlib.h>

#include "proto/util.h"

struct promise *promise_ref(struct promise *promise)
{
    promise->references++;
    return promise;
}

void promise_unref(struct promise *promise)
{
    if (!promise || --promise->references)
        return;
    free(promise->message);
    free(promise->result);
    free(promise->spill.data);
    free(promise);
}

void promises_clear(struct promises *promises)
{
    for (uint32_t i = 0; i < promises->room; i++)
        promise_unref(promises->places[i]);
    free(promises->places);
    *promises = (struct promises){ 0 };
}

struct promise *promises_find(const struct promises *promises, uint64_t name)
{
    struct promise *promise =
        (uint32_t)name < promises->room ? promises->places[(uint32_t)name] : NULL;
    return promise && promise->name == name ? promise : NULL;
}

void promises_remove(struct promises *promises, uint64_t name)
{
    struct promise *promise = promises_find(promises, name);
    if (promise)
        promises->places[(uint32_t)name] = NULL;
    promise_unref(promise);
}

static bool make_room(struct promises *promises, uint32_t place)
{
    if (place < promises->room)
        return true;
    const uint32_t room = MAX(2 * promises->room, place + 1);
    struct promise **places = reallocarray(promises->places, room, sizeof(struct promise *));
    if (!places)
        return false;
    while (promises->room < room)
        places[promises->room++] = NULL;
    promises->places = places;
    return true;
}

int promises_add(struct promises *promises, uint64_t name, struct promise **out,
                 struct error *error)
{
    const uint32_t place = (uint32_t)name;
    if (place > JOB_MAX_PLACE)
        return fail(error, -EINVAL, "a name's low 32 bits are %u, over the limit of %d", place,
                    JOB_MAX_PLACE);
    struct promise *promise = make_room(promises, place) ? malloc(sizeof *promise) : NULL;
    if (!promise)
        return fail_memory(error);
    *promise = (struct promise){ .references = 1, .name = name };
    list_init(&promise->edges);
    promise_unref(promises->places[place]);
    *out = promises->places[place] = promise;
    return 0;
}
