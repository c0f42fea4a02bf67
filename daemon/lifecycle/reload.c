#include "daemon/lifecycle/reload.h"

#include "daemon/accounts/mappings.h"
#include "daemon/lifecycle/reexec.h"
#include "daemon/lifecycle/supervisor.h"
#include "daemon/loop/log.h"

int reload_apply(struct commons *commons, struct error *error)
{
    const struct settings *settings = &commons->settings;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        commons->limits.client[resource] = settings->client_limits[resource];
        commons->limits.user[resource] = settings->user_limits[resource];
    }
    commons->patrol.wrecks.grace_ns = settings->grace_ms * MILLISECOND;
    mappings_read_limit();
    renewal_bequeath(settings);
    return seats_arrange(&commons->seats, &commons->pool, settings, error);
}

static int read_and_apply(struct commons *commons, struct error *error)
{
    struct settings *settings = &commons->settings;
    const uint64_t stack_mib = settings->stack_mib;
    int r = configuration_read(commons->configuration, settings, error);
    if (r < 0) {
        error_prefix(error, "keeping the old settings: ");
        return r;
    }
    const bool needs_restart = settings->stack_mib != stack_mib;
    settings->stack_mib = stack_mib;
    r = reload_apply(commons, error);
    if (r == 0 && needs_restart)
        return fail(error, -EINVAL, "applied all but stack-mib, which needs a restart");
    return r;
}

static int report(const struct commons *commons, int r, const char *what, const struct error *error)
{
    if (r < 0)
        log_error("%s", error->text);
    else
        log_info("%s; workers: %u", what, commons->pool.seat_count);
    supervisor_say_ready(commons->pool.seat_count, commons->seats.plan.unpinned);
    return r;
}

int reload(struct commons *commons, struct error *error)
{
    if (commons->is_leaving)
        return fail(error, -EBUSY, "the daemon is stopping or restarting; try again");
    supervisor_say_reloading();
    return report(commons, read_and_apply(commons, error), "reloaded", error);
}

void reload_if_outdated(struct commons *commons)
{
    struct error error;
    if (!commons->is_leaving && seats_are_outdated(&commons->seats))
        report(commons, reload_apply(commons, &error), "the allowed CPUs or the quota changed",
               &error);
}
