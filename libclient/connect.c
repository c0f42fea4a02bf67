/* A client's beginning and end, and starting a daemon if there is none. */
#include <string.h>

#include "libclient/future.h"
#include "libclient/resolve.h"
#include "proto/child.h"
#include "proto/paths.h"

/* More than one, because the daemon that a start finds in place may be just leaving. */
#define MAX_STARTS 3

struct mode {
    bool may_help;
    bool is_inline;
    uint64_t features;
};

static int read_mode(struct mode *mode, struct error *error)
{
    const char *name = paths_getenv("WSD_MODE");
    const bool socket = name && strcmp(name, "socket") == 0;
    const bool is_inline = name && strcmp(name, "inline") == 0;
    if (name && !socket && !is_inline && strcmp(name, "offload") != 0)
        return fail(error, -EINVAL, "WSD_MODE is '%s'; it may be offload, socket, inline, or unset",
                    name);
    *mode = (struct mode){ !name, is_inline, socket ? 0 : WSD__FEATURE__FEATURE_RING };
    return 0;
}

/* The daemon will serve other programs too, so it gets little of this one's environment. */
static int start_daemon(struct error *error)
{
    static const char *const kept[] = { "XDG_RUNTIME_DIR", "WSD_MODULE_DIR", "LD_LIBRARY_PATH" };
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

static int reach_daemon(struct dial *dial, const char *path, uint64_t features, struct error *error)
{
    int r = dial_open(dial, path, features, error);
    for (int i = 0; i < MAX_STARTS && dial_found_nobody(r) && !dial_named_socket(path); i++) {
        r = start_daemon(error);
        if (r < 0)
            return r;
        r = dial_open(dial, path, features, error);
    }
    return r;
}

int ws_connect(const char *socket_path, ws_client **out)
{
    struct error *error = thread_error();
    if (!out)
        return fail(error, -EINVAL, "`out` is NULL");
    *out = NULL;
    struct mode mode;
    CLEANUP(dial_close) struct dial dial = { .socket = -1 };
    int r = read_mode(&mode, error);
    if (r == 0 && !mode.is_inline)
        r = reach_daemon(&dial, socket_path, mode.features, error);
    if (r < 0)
        return r;

    ws_client *client = handle_new();
    if (!client)
        return fail_memory(error);
    const Wsd__Welcome *welcome = mode.is_inline ? NULL : dial.greeting->welcome;
    const bool has_ring = welcome && welcome->features & WSD__FEATURE__FEATURE_RING;
    client->workers = welcome ? welcome->workers : 1;
    client->is_inline = mode.is_inline;
    client->may_help = mode.may_help && has_ring;
    link_init(&client->link, &dial);
    heap_init(&client->heap, mode.is_inline ? NULL : &client->link);
    r = has_ring ? ring_init(&client->ring, &client->link, client->workers, error) : 0;
    if (r < 0)
        ws_disconnect(client);
    else
        *out = client;
    return r;
}

void ws_disconnect(ws_client *client)
{
    if (!client)
        return;
    struct error ignored;
    if (handle_check(client, &ignored) < 0) {
        /* In a forked child the mappings are gone, and a thread that is too may hold the locks. */
        close(take_fd(&client->link.socket));
        return;
    }
    futures_abandon(client);
    link_deinit(&client->link);
    ring_deinit(&client->ring);
    heap_deinit(&client->heap);
    modules_forget(client);
    handle_free(client);
}
