#include "tests/fuzz/host.h"

#include "daemon/monitor/monitor.h"
#include "daemon/requests/requests.h"
#include "tests/fuzz/fuzz.h"

static struct daemon_context daemon = { .handle = request_handle };

/* No callback is stopped by force, and with no fault_prepare() a crash reaches the sanitizers. */
static struct monitor monitor = { .pool = &daemon.pool,
                                  .faulted = { .pool = &daemon.pool, .grace_ns = 3600 * SECOND } };

static void on_round(struct source *source)
{
    (void)source;
    monitor_round(&monitor);
}

/* Low enough for a short input to reach. */
static void set_limits(void)
{
    settings_init(&daemon.settings);
    uint64_t *limits = daemon.settings.client_limits;
    limits[RESOURCE_MAPPED_BYTES] = 40000;
    limits[RESOURCE_BUFFERS] = 6;
    limits[RESOURCE_MODULES] = 2;
    limits[RESOURCE_JOBS] = 12;
    limits[RESOURCE_JOB_BYTES] = 1 << 20;
    limits[RESOURCE_FOLLOW_UPS] = 12;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        daemon.limits.client[resource] = limits[resource];
        daemon.limits.user[resource] = daemon.settings.user_limits[resource];
    }
}

static void start(void)
{
    static struct source rounds = { .ready = on_round };
    const struct scheduler_options options = { 2, 20 * MICROSECOND, 1 << 20 };
    struct error error;
    unsetenv("WSD_MODULE_DIR");
    set_limits();
    list_init(&daemon.users);
    list_init(&daemon.clients);
    list_init(&daemon.unsent);
    background_tasks_init(&daemon.background, &daemon.mailbox);
    CHECK(events_new(&daemon.events, &error) == 0);
    CHECK(mailbox_init(&daemon.mailbox, daemon.events, &error) == 0);
    CHECK(pool_init(&daemon.pool, &options, &error) == 0);
    rounds.fd = daemon.pool.monitor_fd;
    CHECK(events_watch(daemon.events, &rounds, POLLIN) == 0);
}

int host_connect(struct client **out)
{
    if (!daemon.events)
        start();
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    /* The least that Linux allows, so that unread replies soon back up. */
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ 0 }, sizeof(int)) == 0);
    CHECK(client_accept(&daemon, ends[0]) == 0);
    *out = CONTAINER_OF(daemon.clients.prev, struct client, link);
    CHECK(!(*out)->closed);
    return ends[1];
}

void host_turn(uint64_t deadline_ns)
{
    const uint64_t timer_ns = timers_run(&daemon.timers, now_ns());
    CHECK(events_run_once(daemon.events, MIN(timer_ns, deadline_ns)) == 0);
    clients_flush(&daemon);
}

size_t host_client_count(void)
{
    size_t count = 0;
    list_for_each(node, &daemon.clients)
        count++;
    return count;
}
