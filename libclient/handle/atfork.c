#include "libclient/handle/atfork.h"

#include "libclient/borrow/setup.h"
#include "libclient/handle/cancellation.h"

/* Guards `clients`. It is taken before any client's lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list clients = { &clients, &clients };
static uint32_t generation; /* Changed only while the process has one thread. */

void atfork_add_client(ws_client *client)
{
    HOLD_LOCK(&lock);
    list_append(&clients, &client->link);
}

void atfork_remove_client(ws_client *client)
{
    HOLD_LOCK(&lock);
    list_unlink(&client->link);
}

uint32_t atfork_generation(void)
{
    return generation;
}

/*
 * Takes the locks before fork(). It leaves out each client's set-up lock, which can be held for
 * whole seconds, and while a module's constructor runs.
 */
static void lock_all(void)
{
    DISABLE_CANCELLATION;
    loaders_before_fork();
    pthread_mutex_lock(&lock);
    list_for_each(ws_client, client, &clients, link) {
        pthread_mutex_lock(&client->lock);
        handle_release_kept_calls(client);
    }
}

static void unlock_clients(void)
{
    list_for_each(ws_client, client, &clients, link)
        pthread_mutex_unlock(&client->lock);
    pthread_mutex_unlock(&lock);
}

static void unlock_all(void)
{
    unlock_clients();
    loaders_after_fork(false);
}

/*
 * Cuts every client loose from the parent, in the child. This cannot wait for the client's next
 * use: while the child holds the socket open, the daemon would not see the parent exit.
 */
static void inherit_all(void)
{
    DISABLE_CANCELLATION;
    generation++;
    list_for_each(ws_client, client, &clients, link) {
        borrower_disown(client->new_borrower);
        client->borrower = client->new_borrower = NULL;
        session_disown(client->session);
        heap_disown(&client->heap);
        notifications_deinit(&client->notifications);
        notifications_init(&client->notifications);
        pthread_mutex_init(&client->setup_lock, NULL);
        pthread_mutex_init(&client->registration_lock, NULL);
        client->reattach_end_ns = 0;
        client->has_lost_state = false;
        for (struct known_module *module = client->modules; module; module = module->next)
            module->users = 0;
        client->heap.copies_out = NULL; /* They belong to the parent's jobs. */
        table_clear(&client->names, NULL);
        list_init(&client->futures);
        list_init(&client->freed_futures);
        held_jobs_deinit(&client->held);
        held_jobs_init(&client->held);
    }
    unlock_clients();
    loaders_after_fork(true);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(lock_all, unlock_all, inherit_all);
}
