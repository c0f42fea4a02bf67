/*
 * What a client, and all of one user's clients together, hold in the daemon; and the limits on
 * that. Any thread may charge and refund.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/base/error.h"

enum resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_MAPPED_BYTES,
    RESOURCE_BUFFERS,
    RESOURCE_MODULES,
    RESOURCE_JOBS,
    RESOURCE_JOB_BYTES, /* Arguments, results and names. */
    RESOURCE_FOLLOW_UPS,
    RESOURCE_THREADS, /* Those that wait away from a seat. */
    RESOURCE_COUNT,
};

/* Set by the control thread; relaxed. */
struct limits {
    _Atomic uint64_t client[RESOURCE_COUNT];
    _Atomic uint64_t user[RESOURCE_COUNT];
};

struct quota {
    const struct limits *limits;
    struct quota *user; /* NULL in a user's own. */
    /* Relaxed. Signed, since a refund may overtake its charge. */
    _Atomic int64_t used[RESOURCE_COUNT];
};

/* Charges a client and its user, or fails naming the limit: -EAGAIN for jobs, else -EDQUOT. */
int quota_charge(struct quota *quota, enum resource resource, uint64_t amount, struct error *error);

/* The same without a check: for what exists already or, if negative, for a refund. */
void quota_add(struct quota *quota, enum resource resource, int64_t amount);

/* Fails as a charge would, if `extra` more does not fit. */
int quota_check(const struct quota *quota, enum resource resource, uint64_t extra,
                struct error *error);

static inline uint64_t quota_used(const struct quota *quota, enum resource resource)
{
    const int64_t used = atomic_load_explicit(&quota->used[resource], memory_order_relaxed);
    return used > 0 ? (uint64_t)used : 0;
}
