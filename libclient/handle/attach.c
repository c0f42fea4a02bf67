#include "libclient/handle/attach.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/child.h"
#include "libclient/handle/future.h"
#include "proto/wire/paths.h"

/* More than one, because the daemon that a start finds in place may be just leaving. */
#define MAX_STARTS 3

#define REDIAL_NS (10 * MILLISECOND)

/* A daemon that is there gets this long to answer, however little patience is left. */
#define LEAST_DIAL_NS SECOND

/* The daemon will serve other programs too, so it gets little of this one's environment. */
static int start_daemon(struct error *error)
{
    static const char *const kept[] = { "HOME",
                                        "XDG_CONFIG_HOME",
                                        "XDG_RUNTIME_DIR",
                                        "WSD_MODULE_DIR",
                                        "LD_LIBRARY_PATH",
                                        "SLURM_JOB_ID",
                                        "SLURM_CPU_BIND_LIST",
                                        "PBS_JOBID",
                                        "LSB_JOBID" };
    char *envp[COUNT_OF(kept) + 1] = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        const char *value = paths_getenv(kept[i]); /* The tail of its "NAME=value". */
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

static int reach_daemon(struct dial *dial, const char *path, uint64_t features,
                        uint64_t deadline_ns, struct error *error)
{
    int r = dial_open_until(dial, path, features, deadline_ns, error);
    for (int i = 0; i < MAX_STARTS && dial_found_nobody(r) && !dial_named_socket(path); i++) {
        r = start_daemon(error);
        if (r < 0)
            return r;
        r = dial_open_until(dial, path, features, deadline_ns, error);
    }
    return r;
}

/* Needs the set-up lock. */
static int replace_session(ws_client *client, uint64_t deadline_ns, struct error *error)
{
    CLEANUP(dial_close) struct dial dial = { .socket = -1 };
    struct session *session = NULL;
    int r = reach_daemon(&dial, client->socket_path, client->features, deadline_ns, error);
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
    return replace_session(client, NO_DEADLINE, error);
}

static int fail_out_of_time(struct error *error)
{
    return fail(error, -ETIME, "the job's timeout_ms ran out while no daemon was there");
}

/* The time runs from the first miss, so that each later call tries once and fails quickly. */
static int redial(ws_client *client, uint64_t limit_ns, struct error *error)
{
    if (!client->reattach_end_ns)
        client->reattach_end_ns = deadline_after(client->reattach_ms);
    const struct timespec pause = timespec_of(REDIAL_NS);
    int r;
    for (;; nanosleep(&pause, NULL)) {
        const uint64_t deadline = MAX(client->reattach_end_ns, now_ns() + LEAST_DIAL_NS);
        r = replace_session(client, MIN(deadline, limit_ns), error);
        /* systemd accepts for a daemon that is still starting, which then seems not to answer. */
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
