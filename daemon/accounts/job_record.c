#include "daemon/accounts/job_record.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/util.h"

struct promise *promise_ref(struct promise *promise)
{
    promise->references++;
    return promise;
}

void promise_unref(struct promise *promise)
{
    if (!promise || --promise->references)
        return;
    quota_add(promise->quota, RESOURCE_JOB_BYTES, -(int64_t)promise->charged);
    free(promise->message);
    free(promise->result);
    free(promise->spill.data);
    free(promise);
}

void promise_recharge(struct promise *promise)
{
    const uint64_t size = sizeof *promise + (promise->message ? strlen(promise->message) : 0) +
                          promise->result_size + promise->spill.size;
    quota_add(promise->quota, RESOURCE_JOB_BYTES, (int64_t)(size - promise->charged));
    promise->charged = size;
}

void promises_clear(struct promises *promises)
{
    for (uint32_t i = 0; i < promises->room; i++)
        promise_unref(promises->places[i]);
    free(promises->places);
    quota_add(promises->quota, RESOURCE_JOB_BYTES, -(int64_t)(promises->room * sizeof(void *)));
    *promises = (struct promises){ .quota = promises->quota };
}

struct promise *promises_find(const struct promises *promises, uint64_t name)
{
    struct promise *promise =
        (uint32_t)name < promises->room ? promises->places[(uint32_t)name] : NULL;
    return promise && promise->name == name ? promise : NULL;
}

bool promises_have_spill(const struct promises *promises)
{
    for (uint32_t i = 0; i < promises->room; i++)
        if (promises->places[i] && promises->places[i]->spill.used)
            return true;
    return false;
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
    quota_add(promises->quota, RESOURCE_JOB_BYTES,
              (int64_t)((room - promises->room) * sizeof(void *)));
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
    /* Taking over a place frees as much as it takes, which lets a client get back under. */
    const bool is_new = place >= promises->room || !promises->places[place];
    const uint64_t growth = place < promises->room ? 0 : (place - promises->room) * sizeof(void *);
    const int r = is_new ? quota_check(promises->quota, RESOURCE_JOB_BYTES,
                                       sizeof(struct promise) + growth, error)
                         : 0;
    if (r < 0)
        return r;
    struct promise *promise = make_room(promises, place) ? malloc(sizeof *promise) : NULL;
    if (!promise)
        return fail_memory(error);
    *promise = (struct promise){ .references = 1, .name = name, .quota = promises->quota };
    promise_recharge(promise);
    list_init(&promise->edges);
    promise_unref(promises->places[place]);
    *out = promises->places[place] = promise;
    return 0;
}
