/* ws_connect() and ws_disconnect(), and the environment variables that configure a client. */
#include <string.h>

#include "common/base/text.h"
#include "libclient/handle/atfork.h"
#include "libclient/handle/attach.h"
#include "libclient/handle/cancellation.h"
#include "libclient/handle/future.h"
#include "libclient/handle/resolve.h"
#include "proto/wire/paths.h"

#define DEFAULT_REATTACH_MS 5000

static int read_mode(ws_client *client, struct error *error)
{
    const char *name = paths_getenv("WSD_MODE");
    const bool socket = name && strcmp(name, "socket") == 0;
    client->is_inline = name && strcmp(name, "inline") == 0;
    if (name && !socket && !client->is_inline && strcmp(name, "offload") != 0)
        return fail(error, -EINVAL, "WSD_MODE is '%s'; it may be offload, socket, inline, or unset",
                    name);
    client->may_help = !name;
    client->features = WSD__FEATURE__FEATURE_REATTACH | (socket ? 0 : WSD__FEATURE__FEATURE_RING);
    return 0;
}

static int read_reattach_time(ws_client *client, struct error *error)
{
    const char *text = paths_getenv("WSD_REATTACH_MS");
    client->reattach_ms = DEFAULT_REATTACH_MS;
    const char *rest = text ? text_read_number(text, &client->reattach_ms) : "";
    if (!rest || *rest)
        return fail(error, -EINVAL, "WSD_REATTACH_MS is '%s', not a whole number", text);
    return 0;
}

/*
 * Saves the socket's path. A relative path is made absolute if that fits in a socket address, since
 * the program may change its directory before the client reattaches.
 */
static int keep_path(ws_client *client, const char *path, struct error *error)
{
    char full[PATH_MAX];
    struct sockaddr_un address;
    if (path && path[0] != '/' && realpath(path, full) && paths_address(full, &address, error) == 0)
        path = full;
    return !path || (client->socket_path = strdup(path)) ? 0 : fail_memory(error);
}

int ws_connect(const char *socket_path, ws_client **out)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    if (!out)
        return fail(error, -EINVAL, "`out` is NULL");
    *out = NULL;
    ws_client *client = handle_new();
    if (!client)
        return fail_memory(error);

    int r = read_mode(client, error);
    heap_init(&client->heap, client->is_inline ? NULL : &client->session->connection);
    atfork_add_client(client);
    if (r == 0)
        r = read_reattach_time(client, error);
    if (r == 0)
        r = keep_path(client, dial_named_socket(socket_path), error);
    if (r == 0 && !client->is_inline)
        r = attach(client, error);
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
    DISABLE_CANCELLATION;
    pthread_mutex_lock(&client->lock);
    handle_release_kept_calls(client);
    futures_abandon(client);
    heap_forget_arenas(&client->heap);
    pthread_mutex_unlock(&client->lock);
    atfork_remove_client(client);
    session_unref(client->session);
    heap_deinit(&client->heap);
    modules_forget(client);
    handle_free(client);
}
