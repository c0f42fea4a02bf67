#include "libclient/handle/handle.h"

struct error *thread_error(void)
{
    static _Thread_local struct error error;
    return &error;
}

const char *ws_last_error(void)
{
    return thread_error()->text;
}

ws_client *handle_new(void)
{
    static _Atomic uint32_t last_serial;
    ws_client *client = calloc(1, sizeof *client);
    if (!client || session_new(NULL, &client->session, &(struct error){ 0 }) < 0) {
        free(client);
        return NULL;
    }
    client->serial = atomic_fetch_add(&last_serial, 1) + 1;
    notifications_init(&client->notifications);
    list_init(&client->futures);
    list_init(&client->freed_futures);
    held_jobs_init(&client->held);
    return client;
}

void handle_free(ws_client *client)
{
    notifications_deinit(&client->notifications);
    held_jobs_deinit(&client->held);
    table_clear(&client->names, NULL);
    for (size_t i = 0; i < COUNT_OF(client->kept_calls); i++)
        free(client->kept_calls[i]);
    free(client->socket_path);
    free(client);
}

void handle_release_kept_calls(ws_client *client)
{
    for (size_t i = 0; i < COUNT_OF(client->kept_calls); i++)
        if (client->kept_calls[i])
            call_destroy(&client->heap, client->kept_calls[i]);
}

int handle_check(const ws_client *client, struct error *error)
{
    return client ? 0 : fail(error, -EINVAL, "the client is NULL; did ws_connect() succeed?");
}

struct session *handle_hold_session(ws_client *client)
{
    HOLD_LOCK(&client->lock);
    return session_ref(client->session);
}

void handle_release_session(ws_client *client, struct session *session)
{
    HOLD_LOCK(&client->lock);
    session_unref(session);
}

bool mutex_lock_until(pthread_mutex_t *mutex, uint64_t deadline_ns)
{
    if (deadline_ns == NO_DEADLINE)
        return pthread_mutex_lock(mutex) == 0;
    const struct timespec wall = wall_time_of(deadline_ns);
    return pthread_mutex_timedlock(mutex, &wall) == 0;
}

int ws_worker_count(ws_client *client)
{
    const int r = handle_check(client, thread_error());
    if (r < 0)
        return r;
    HOLD_LOCK(&client->lock);
    return (int)session_workers(client->session);
}
