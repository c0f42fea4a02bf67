#include "libclient/handle.h"

static _Atomic uint32_t fork_count;

struct error *thread_error(void)
{
    static _Thread_local struct error error;
    return &error;
}

const char *ws_last_error(void)
{
    return thread_error()->text;
}

/* Counted, because asking for the process id on every call would be a system call. */
static void count_fork(void)
{
    atomic_fetch_add(&fork_count, 1);
}

__attribute__((constructor)) static void start_counting_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

ws_client *handle_new(void)
{
    static _Atomic uint32_t last_serial;
    ws_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->serial = atomic_fetch_add(&last_serial, 1) + 1;
    client->forks = atomic_load(&fork_count);
    pthread_mutex_init(&client->resolve_lock, NULL);
    pthread_mutex_init(&client->lock, NULL);
    notices_init(&client->notices);
    list_init(&client->futures);
    list_init(&client->orphans);
    return client;
}

void handle_free(ws_client *client)
{
    notices_deinit(&client->notices);
    table_clear(&client->callbacks, NULL);
    table_clear(&client->names, NULL);
    pthread_mutex_destroy(&client->resolve_lock);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

int handle_check(const ws_client *client, struct error *error)
{
    if (!client)
        return fail(error, -EINVAL, "the client is NULL; did ws_connect() succeed?");
    if (client->forks != atomic_load(&fork_count))
        return fail(error, -ECHILD, "the client is from before fork(); connect again in the child");
    return 0;
}

int ws_worker_count(ws_client *client)
{
    const int r = handle_check(client, thread_error());
    return r < 0 ? r : (int)client->workers;
}
