#include "tests/fuzz/host.h"

#include "daemon/lifecycle/context.h"
#include "daemon/pool/pool_status.h"
#include "daemon/requests/dispatch.h"
#include "daemon/workers/dispatch.h"
#include "tests/fuzz/fuzz.h"

static struct daemon_context context;

static void on_round(struct source *source)
{
    (void)source;
    monitor_round(&context.monitor);
}

/* Low enough for a short input to reach. */
static void set_limits(void)
{
    settings_init(&context.settings);
    uint64_t *limits = context.settings.client_limits;
    limits[RESOURCE_MAPPED_BYTES] = 40000;
    limits[RESOURCE_BUFFERS] = 6;
    limits[RESOURCE_MODULES] = 2;
    limits[RESOURCE_JOBS] = 12;
    limits[RESOURCE_JOB_BYTES] = 1 << 20;
    limits[RESOURCE_FOLLOW_UPS] = 12;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        context.clients.limits.client[resource] = limits[resource];
        context.clients.limits.user[resource] = context.settings.user_limits[resource];
    }
}

static void start(void)
{
    static struct source rounds = { .ready = on_round };
    const struct scheduler_options options = { .seat_count = HOST_SEATS,
                                               .spin_ns = 20 * MICROSECOND,
                                               .stack_size = 1 << 20 };
    struct error error;
    unsetenv("WSD_MODULE_DIR");
    set_limits();
    static struct carryover carryover;
    daemon_context_init(&context, &carryover);
    context.clients.handle = request_handle;
    context.clients.trusted_group = NO_GROUP;
    /* No callback is stopped by force. With no fault_prepare(), a crash reaches the sanitizers. */
    context.monitor.faulted.grace_ns = 3600 * SECOND;
    CHECK(control_loop_init(&context.loop, &error) == 0);
    CHECK(workers_start(&context.workers, &options, &error) == 0);
    pool_status_open(context.pool.status);
    rounds.fd = context.pool.monitor_ticker.fd;
    CHECK(events_watch(context.loop.events, &rounds, POLLIN) == 0);
}

int host_connect(struct client **out)
{
    if (!context.loop.events)
        start();
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    /* The least that Linux allows, so that unread replies soon back up. */
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ 0 }, sizeof(int)) == 0);
    CHECK(client_accept(&context.clients, ends[0]) == 0);
    *out = CONTAINER_OF(context.clients.all.prev, struct client, link);
    CHECK(!(*out)->closed);
    return ends[1];
}

void host_turn(uint64_t deadline_ns)
{
    CHECK(control_loop_run_once(&context.loop, deadline_ns) == 0);
    clients_flush(&context.clients);
}

size_t host_client_count(void)
{
    size_t count = 0;
    list_for_each(struct client, client, &context.clients.all, link)
        count++;
    return count;
}
