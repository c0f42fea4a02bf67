/* The callbacks that a client has resolved, and the modules that they are from. */
#pragma once

#include <stdatomic.h>
#include <ws/client.h>

#include "common/base/util.h"
#include "proto/module/entries.h"
#include "proto/wire/wire.h"

/*
 * What a callback's next loop will cost, going by its recent ones. It only decides how a loop
 * starts, so threads may overwrite one another's updates, and all accesses are relaxed.
 *
 * The bounds are nanoseconds per index, or 0 before the first loop. Each bound follows a
 * measurement at once in its own direction, and by a factor of two in the other, so one odd loop
 * misleads only one bound.
 */
struct forecast {
    _Atomic float low;
    _Atomic float high;
};

/* Returns 0 if the bound is unknown. */
static inline uint64_t forecast_ns(const _Atomic float *bound, uint64_t indices)
{
    const float ns = atomic_load_explicit(bound, memory_order_relaxed) * (float)indices;
    return ns > 0 ? (uint64_t)(int64_t)MIN(ns, (float)NO_DEADLINE / 2) + 1 : 0;
}

static inline void forecast_learn(struct forecast *forecast, uint64_t indices, uint64_t ns)
{
    if (!indices || !ns)
        return;
    const float cost = (float)ns / (float)indices;
    const float low = atomic_load_explicit(&forecast->low, memory_order_relaxed);
    const float high = atomic_load_explicit(&forecast->high, memory_order_relaxed);
    atomic_store_explicit(&forecast->low, low > 0 ? MIN(cost, 2 * low) : cost,
                          memory_order_relaxed);
    atomic_store_explicit(&forecast->high, MAX(cost, high / 2), memory_order_relaxed);
}

struct known_module {
    struct known_module *next;
    char *name;       /* As the user gave it. */
    uint64_t session; /* The serial of the last that it was loaded in. Under the client's lock. */
    /* NULL unless it is what the daemon loaded. Once listed, only a registration changes it. */
    Wsd__Bundle *bundle;
    ProtobufCBinaryData library_identities;
    struct module code; /* Empty unless the caller may help. */
    Wsd__Reply *description;
    struct callback *callbacks;
    size_t callback_count;
};

/* Kept until the client disconnects. */
struct callback {
    ws_callback_id id;
    struct known_module *module;
    struct routine routine;
    struct forecast forecast;
    /* Under the client's lock, and good for the session that its module is loaded in. */
    uint64_t daemon_id;
    bool may_help;
};
