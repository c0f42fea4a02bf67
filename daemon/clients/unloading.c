#include "daemon/clients/unloading.h"

#include "daemon/loop/log.h"
#include "daemon/modules/module_set.h"

static struct client *client_of(struct errand *errand)
{
    return CONTAINER_OF(errand, struct client, unloading.errand);
}

static void close_modules(struct errand *errand)
{
    struct client *client = client_of(errand);
    struct error trouble;
    client->unloading.residue =
        module_set_close(client->modules, client->unloading.has_lost_a_thread, &trouble);
    if (trouble.text[0])
        log_event(LOG_ERR, (struct log_subject){ .client = &client->account.badge }, "%s",
                  trouble.text);
}

static void finish(struct errand *errand, int result)
{
    struct client *client = client_of(errand);
    struct commons *commons = client->commons;
    if (result < 0) { /* With no thread to spare, the destructors cannot be run. */
        client->unloading.has_lost_a_thread = true;
        close_modules(errand);
    }
    const struct residue *residue = &client->unloading.residue;
    commons->residue.modules += residue->modules;
    commons->residue.mappings += residue->mappings;
    commons->residue.static_tls += residue->static_tls;
    if (thread_group_count(&client->modules->threads))
        account_keep_addresses(&client->account);
    account_empty(&client->account);
    account_unref(&client->account);
    reclaim_if_grown(&commons->reclaim);
}

void unloading_start(struct client *client)
{
    client->unloading.errand = (struct errand){ .run = close_modules, .finish = finish };
    client->unloading.has_lost_a_thread = client->account.has_lost_a_thread;
    account_ref(&client->account);
    errands_add(&client->commons->errands, &client->unloading.errand);
}
