/*
 * What a client, and all of one user's clients together, hold in the daemon; and the limits on
 * that. Any thread may charge and refund.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/base/error.h"
#include "daemon/accounts/resource.h"

/* The control thread writes the limits. They order nothing, so they are relaxed. */
struct limits {
    _Atomic uint64_t client[RESOURCE_COUNT];
    _Atomic uint64_t user[RESOURCE_COUNT];
};

struct quota {
    const struct limits *limits;
    struct quota *user; /* The quota of the client's user, or NULL if this is a user's quota. */
    /*
     * Any thread writes these counts. They order nothing, so they are relaxed. They are signed,
     * since a refund may overtake its charge.
     */
    _Atomic int64_t used[RESOURCE_COUNT];
};

/*
 * Charges a client and its user. If either would be over its limit, it fails with a message that
 * names the limit: -EAGAIN for jobs, and otherwise -EDQUOT.
 */
int quota_charge(struct quota *quota, enum resource resource, uint64_t amount, struct error *error);

/*
 * Charges a client and its user without a check, for something that exists already. A negative
 * amount is a refund.
 */
void quota_add(struct quota *quota, enum resource resource, int64_t amount);

/* Fails as quota_charge() would if `extra` more does not fit, but charges nothing. */
int quota_check(const struct quota *quota, enum resource resource, uint64_t extra,
                struct error *error);

/* Returns the resource's name, as the names of its two limits end. */
const char *quota_resource_name(enum resource resource);

static inline uint64_t quota_used(const struct quota *quota, enum resource resource)
{
    const int64_t used = atomic_load_explicit(&quota->used[resource], memory_order_relaxed);
    return used > 0 ? (uint64_t)used : 0;
}
