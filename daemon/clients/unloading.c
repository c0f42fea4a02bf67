#include "daemon/clients/unloading.h"

#include "daemon/loop/log.h"
#include "daemon/modules/module_set.h"

static struct client *client_of(struct background_task *task)
{
    return CONTAINER_OF(task, struct client, unloading.task);
}

static void close_modules(struct background_task *task)
{
    struct client *client = client_of(task);
    struct error trouble;
    client->unloading.residue =
        module_set_close(client->modules, client->unloading.has_lost_a_thread, &trouble);
    if (trouble.text[0])
        log_event(LOG_ERR, (struct log_subject){ .client = &client->account.identity }, "%s",
                  trouble.text);
}

static void finish(struct background_task *task, int result)
{
    struct client *client = client_of(task);
    struct daemon_context *daemon = client->daemon;
    if (result < 0) { /* With no thread to spare, the destructors cannot be run. */
        client->unloading.has_lost_a_thread = true;
        close_modules(task);
    }
    const struct residue *residue = &client->unloading.residue;
    daemon->residue.modules += residue->modules;
    daemon->residue.mappings += residue->mappings;
    daemon->residue.static_tls += residue->static_tls;
    if (thread_group_count(&client->modules->threads))
        account_keep_addresses(&client->account);
    account_empty(&client->account);
    account_unref(&client->account);
    reclaim_if_grown(&daemon->reclaim);
}

void unloading_start(struct client *client)
{
    client->unloading.task = (struct background_task){ .run = close_modules, .finish = finish };
    client->unloading.has_lost_a_thread = client->account.has_lost_a_thread;
    account_ref(&client->account);
    background_tasks_add(&client->daemon->background, &client->unloading.task);
}
