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
 * The bounds are nanoseconds per index, or 0 before the first loop. A measurement outside a bound
 * moves that bound all the way, but a bound moves inwards by at most a factor of two for each loop.
 * So one unusual loop misleads only one bound.
 */
struct forecast {
    _Atomic float low;
    _Atomic float high;
};

/* Returns the cost of that many indices by one bound, or 0 if the bound is unknown. */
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
    char *name; /* As the user gave it. */
    /* The serial of the last session that the module was loaded in. Under the client's lock. */
    uint64_t session;
    /*
     * The module with its libraries, or NULL if the library lacks the code that the daemon loaded.
     * Once the module is in the client's list, only the thread that is registering it changes this.
     */
    Wsd__Bundle *bundle;
    ProtobufCBinaryData library_identities;
    struct module code; /* The module's code in this process. Empty unless it may run here. */
    Wsd__Reply *description;
    struct callback *callbacks;
    size_t callback_count;
};

/* One callback of a module. It is kept until the client disconnects. */
struct callback {
    ws_callback_id id;
    struct known_module *module;
    struct routine routine;
    struct forecast forecast;
    /* These two are under the client's lock, and are valid for the session in module->session. */
    uint64_t daemon_id;
    bool may_help;
};
