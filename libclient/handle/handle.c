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
    pthread_mutex_init(&client->setup_lock, NULL);
    pthread_mutex_init(&client->registration_lock, NULL);
    pthread_mutex_init(&client->lock, NULL);
    notifications_init(&client->notifications);
    list_init(&client->futures);
    list_init(&client->freed_futures);
    return client;
}

void handle_free(ws_client *client)
{
    notifications_deinit(&client->notifications);
    table_clear(&client->callbacks, NULL);
    table_clear(&client->names, NULL);
    pthread_mutex_destroy(&client->setup_lock);
    pthread_mutex_destroy(&client->registration_lock);
    pthread_mutex_destroy(&client->lock);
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
    pthread_mutex_lock(&client->lock);
    struct session *session = session_ref(client->session);
    pthread_mutex_unlock(&client->lock);
    return session;
}

void handle_release_session(ws_client *client, struct session *session)
{
    pthread_mutex_lock(&client->lock);
    session_unref(session);
    pthread_mutex_unlock(&client->lock);
}

bool mutex_lock_until(pthread_mutex_t *mutex, uint64_t deadline_ns)
{
    if (deadline_ns == NO_DEADLINE)
        return pthread_mutex_lock(mutex) == 0;
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    const uint64_t now = now_ns();
    wall = timespec_of((uint64_t)wall.tv_sec * SECOND + (uint64_t)wall.tv_nsec +
                       (MAX(deadline_ns, now) - now));
    return pthread_mutex_timedlock(mutex, &wall) == 0;
}

int ws_worker_count(ws_client *client)
{
    const int r = handle_check(client, thread_error());
    if (r < 0)
        return r;
    pthread_mutex_lock(&client->lock);
    const int workers = (int)session_workers(client->session);
    pthread_mutex_unlock(&client->lock);
    return workers;
}
