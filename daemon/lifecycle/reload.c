#include "daemon/lifecycle/reload.h"

#include "daemon/accounts/mappings.h"
#include "daemon/clients/controls.h"
#include "daemon/lifecycle/supervisor.h"
#include "daemon/loop/log.h"

int reload_apply(struct daemon_context *daemon, struct error *error)
{
    const struct settings *settings = &daemon->settings;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        daemon->clients.limits.client[resource] = settings->client_limits[resource];
        daemon->clients.limits.user[resource] = settings->user_limits[resource];
    }
    daemon->clients.trusted_group = (gid_t)settings->trusted_group;
    daemon->monitor.faulted.grace_ns = settings->grace_ms * MILLISECOND;
    mappings_read_limit();
    daemon->carryover->settings = *settings;
    const int r = sizing_apply(&daemon->sizing, &daemon->workers, settings, error);
    controls_apply_all(&daemon->clients);
    return r;
}

static int read_and_apply(struct daemon_context *daemon, struct error *error)
{
    struct settings *settings = &daemon->settings;
    const uint64_t stack_mib = settings->stack_mib;
    int r = configuration_read(daemon->configuration, settings, error);
    if (r < 0) {
        error_prefix(error, "keeping the old settings: ");
        return r;
    }
    const bool needs_restart = settings->stack_mib != stack_mib;
    settings->stack_mib = stack_mib;
    r = reload_apply(daemon, error);
    if (r == 0 && needs_restart)
        return fail(error, -EINVAL, "applied all but stack-mib, which needs a restart");
    return r;
}

static int report(const struct daemon_context *daemon, int r, const char *what,
                  const struct error *error)
{
    if (r < 0)
        log_error("%s", error->text);
    else
        log_info("%s; workers: %u", what, daemon->pool.seat_count);
    supervisor_say_ready(daemon->pool.seat_count, daemon->sizing.placement.unpinned);
    return r;
}

int reload(struct daemon_context *daemon, struct error *error)
{
    if (daemon->clients.is_draining)
        return fail(error, -EBUSY, "the daemon is stopping or restarting; try again");
    supervisor_say_reloading();
    return report(daemon, read_and_apply(daemon, error), "reloaded", error);
}

void reload_if_outdated(struct daemon_context *daemon)
{
    struct error error;
    if (!daemon->clients.is_draining && sizing_is_outdated(&daemon->sizing))
        report(daemon, reload_apply(daemon, &error), "the allowed CPUs or the quota changed",
               &error);
}
