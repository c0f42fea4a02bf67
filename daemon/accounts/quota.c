#include "daemon/accounts/quota.h"

#include <inttypes.h>

#include "common/base/util.h"
#include "daemon/accounts/incidents.h"

/*
 * The counts that each job changes are passed on to the user in steps of 2^grain. Otherwise every
 * worker would write the user's counts for every job. So a user may be over its limit by one step
 * for each client.
 */
static const struct {
    const char *name;
    unsigned grain;
} resources[RESOURCE_COUNT] = {
    [RESOURCE_CONNECTIONS] = { "connections", 0 },
    [RESOURCE_MAPPED_BYTES] = { "mapped-bytes", 0 },
    [RESOURCE_BUFFERS] = { "buffers", 0 },
    [RESOURCE_MODULES] = { "modules", 0 },
    [RESOURCE_JOBS] = { "jobs", 4 },
    [RESOURCE_JOB_BYTES] = { "job-bytes", 16 },
    [RESOURCE_FOLLOW_UPS] = { "follow-ups", 0 },
    [RESOURCE_THREADS] = { "threads", 0 },
};

const char *quota_resource_name(enum resource resource)
{
    return resources[resource].name;
}

void quota_add(struct quota *quota, enum resource resource, int64_t amount)
{
    const int64_t whole_steps = -(INT64_C(1) << resources[resource].grain);
    const int64_t before =
        atomic_fetch_add_explicit(&quota->used[resource], amount, memory_order_relaxed);
    const int64_t passed_on = ((before + amount) & whole_steps) - (before & whole_steps);
    if (passed_on)
        atomic_fetch_add_explicit(&quota->user->used[resource], passed_on, memory_order_relaxed);
}

int quota_check(const struct quota *quota, enum resource resource, uint64_t extra,
                struct error *error)
{
    for (; quota; quota = quota->user) {
        const char *whose = quota->user ? "client" : "user";
        const uint64_t limit = atomic_load_explicit(
            &(quota->user ? quota->limits->client : quota->limits->user)[resource],
            memory_order_relaxed);
        if (extra > limit || quota_used(quota, resource) > limit - extra) {
            incident_note((quota->user ? INCIDENT_CLIENT_LIMIT : INCIDENT_USER_LIMIT) + resource);
            return fail(error, resource == RESOURCE_JOBS ? -EAGAIN : -EDQUOT,
                        "this %s would be over the daemon's limit, %s-%s = %" PRIu64
                        "; use fewer, or have it raised",
                        whose, whose, resources[resource].name, limit);
        }
    }
    return 0;
}

int quota_charge(struct quota *quota, enum resource resource, uint64_t amount, struct error *error)
{
    const int r = quota_check(quota, resource, amount, error);
    if (r == 0)
        quota_add(quota, resource, (int64_t)amount);
    return r;
}
