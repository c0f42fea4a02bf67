#include "daemon/clients/unloading.h"

#include "daemon/loop/log.h"

static void close_modules(struct background_task *task)
{
    struct unloading *unloading = CONTAINER_OF(task, struct unloading, task);
    struct error trouble;
    unloading->residue =
        module_set_close(unloading->modules, unloading->has_lost_a_thread, &trouble);
    if (trouble.text[0])
        log_event(LOG_ERR, (struct log_subject){ .client = &unloading->account->identity }, "%s",
                  trouble.text);
}

static void finish(struct background_task *task, int result)
{
    struct unloading *unloading = CONTAINER_OF(task, struct unloading, task);
    struct unloader *unloader = unloading->unloader;
    /* No thread could be started, so the modules are closed here, without their destructors. */
    if (result < 0) {
        unloading->has_lost_a_thread = true;
        close_modules(task);
    }
    unloader->residue.modules += unloading->residue.modules;
    unloader->residue.mappings += unloading->residue.mappings;
    unloader->residue.static_tls += unloading->residue.static_tls;
    if (thread_group_count(&unloading->modules->threads))
        account_keep_addresses(unloading->account);
    account_empty(unloading->account);
    account_unref(unloading->account);
    reclaim_if_grown(unloader->reclaim);
}

void unloading_start(struct unloading *unloading, struct unloader *unloader,
                     struct account *account, struct module_set *modules)
{
    *unloading = (struct unloading){ .task = { .run = close_modules, .finish = finish },
                                     .unloader = unloader,
                                     .account = account_ref(account),
                                     .modules = modules,
                                     .has_lost_a_thread = account->has_lost_a_thread };
    background_tasks_add(unloader->background, &unloading->task);
}
