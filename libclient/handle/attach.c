#include "libclient/handle/attach.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/child.h"
#include "libclient/handle/future.h"
#include "proto/wire/paths.h"

/* How many times to start a daemon. A start may find one in place that is just about to exit. */
#define MAX_STARTS 3

#define REDIAL_NS (10 * MILLISECOND)

/* A daemon that listens gets this long to answer, even if the time for reattaching is over. */
#define LEAST_DIAL_NS SECOND

/*
 * Starts a daemon for this user. It will serve other programs too, so it gets only a few of this
 * program's environment variables.
 */
static int start_daemon(struct error *error)
{
    static const char *const kept[] = { "HOME",           "XDG_CONFIG_HOME",     "XDG_RUNTIME_DIR",
                                        "WSD_MODULE_DIR", "WSD_SYMBOL_DIR",      "LD_LIBRARY_PATH",
                                        "SLURM_JOB_ID",   "SLURM_CPU_BIND_LIST", "PBS_JOBID",
                                        "LSB_JOBID" };
    char *envp[COUNT_OF(kept) + 1] = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        const char *value = paths_getenv(kept[i]); /* It points into "NAME=value". */
        if (value)
            envp[count++] = (char *)value - strlen(kept[i]) - 1;
    }

    const char *program = paths_getenv("WSD_PROGRAM");
    char *const argv[] = { "wsd", "--autostart", NULL };
    int status;
    int r = child_run(program ? program : BINDIR "/wsd", argv, envp, -1, &status, error);
    if (r == 0 && status != 0)
        r = -ECONNREFUSED;
    if (r < 0)
        error_prefix(error, "no daemon is running, and none could be started: ");
    return r;
}

static int reach_daemon(struct dial *dial, const ws_client *client, int most_starts,
                        uint64_t deadline_ns, struct error *error)
{
    const char *path = client->socket_path;
    int r = dial_open_until(dial, path, &client->wishes, deadline_ns, error);
    for (int i = 0; i < most_starts && dial_found_nobody(r) && !dial_named_socket(path); i++) {
        r = start_daemon(error);
        if (r < 0)
            return r;
        r = dial_open_until(dial, path, &client->wishes, deadline_ns, error);
    }
    return r;
}

/* Connects to a daemon, and makes that the client's session. Needs the set-up lock. */
static int replace_session(ws_client *client, int most_starts, uint64_t deadline_ns,
                           struct error *error)
{
    CLEANUP(dial_close) struct dial dial = { .socket = -1 };
    struct session *session = NULL;
    int r = reach_daemon(&dial, client, most_starts, deadline_ns, error);
    if (r == 0)
        r = session_new(&dial, &session, error);
    if (r != 0)
        return r;

    HOLD_LOCK(&client->lock);
    handle_release_kept_calls(client);
    futures_on_session_end(client);
    r = notifications_watch(&client->notifications, session->connection.socket.number, error);
    client->has_lost_state |= r == 0 && client->session->connection.resets_modules;
    session_unref(r < 0 ? session : client->session);
    if (r == 0) {
        client->session = session;
        client->reattach_end_ns = 0;
        heap_move(&client->heap, &session->connection);
    }
    return r;
}

int attach(ws_client *client, struct error *error)
{
    HOLD_LOCK(&client->setup_lock);
    return replace_session(client, MAX_STARTS, NO_DEADLINE, error);
}

static int fail_out_of_time(struct error *error)
{
    return fail(error, -ETIME, "the job's timeout_ms ran out while no daemon was there");
}

/*
 * Tries to connect until reattach_ms have passed. That time counts from the first attempt since the
 * daemon was lost, so once it is over, each later call tries once and fails quickly.
 */
static int redial(ws_client *client, uint64_t limit_ns, struct error *error)
{
    if (!client->reattach_end_ns)
        client->reattach_end_ns = deadline_after(client->reattach_ms);
    const struct timespec pause = timespec_of(REDIAL_NS);
    int r;
    for (;; nanosleep(&pause, NULL)) {
        const uint64_t deadline = MAX(client->reattach_end_ns, now_ns() + LEAST_DIAL_NS);
        r = replace_session(client, MAX_STARTS, MIN(deadline, limit_ns), error);
        /* While a daemon starts, systemd takes its connections, and the greeting may time out. */
        if (!dial_found_nobody(r) && r != -ETIMEDOUT)
            return r;
        if (now_ns() >= limit_ns)
            return fail_out_of_time(error);
        if (now_ns() >= client->reattach_end_ns)
            break;
    }
    if (!dial_found_nobody(r))
        return r;
    error_prefix(
        error, "the daemon went away, and none has come in %" PRIu64 " ms: ", client->reattach_ms);
    return -ECONNRESET;
}

int reattach(ws_client *client, struct session *lost, uint64_t limit_ns, struct error *error)
{
    int r = connection_await_end(&lost->connection, limit_ns, error);
    if (r < 0)
        return r;
    if (!mutex_lock_until(&client->setup_lock, limit_ns))
        return fail_out_of_time(error);
    r = client->session == lost ? redial(client, limit_ns, error) : 0;
    pthread_mutex_unlock(&client->setup_lock);
    return r;
}

void reattach_once(ws_client *client, const struct session *lost, bool may_start_daemon)
{
    if (pthread_mutex_trylock(&client->setup_lock) != 0)
        return;
    if (client->session == lost)
        replace_session(client, may_start_daemon, now_ns() + LEAST_DIAL_NS, &(struct error){ 0 });
    pthread_mutex_unlock(&client->setup_lock);
}
