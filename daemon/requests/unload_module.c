/*
 * The UnloadModule request. The control thread takes the module's callbacks away at once, and a
 * background task then runs its destructors and unloads it.
 */
#include <inttypes.h>

#include "daemon/jobs/pool_job.h"
#include "daemon/requests/handlers.h"

struct removal {
    struct background_task task;
    struct client *client; /* The removal holds a reference to this client's account. */
    uint64_t request_id;
    struct loaded_module *module;
    bool may_run_code; /* False if a lost thread may hold the module's locks. */

    /* The remaining fields are written by the background task, and read once it has ended. */
    int result;
    struct error error;
    struct module_state forgotten;
};

static void remove_module(struct background_task *task)
{
    struct removal *removal = CONTAINER_OF(task, struct removal, task);
    if (removal->may_run_code)
        removal->result = module_set_remove(removal->module, &removal->forgotten, &removal->error);
}

/* A module that has to stay goes on counting against the limits, but that is no failure. */
static void finish(struct background_task *task, int result)
{
    (void)result;
    struct removal *removal = CONTAINER_OF(task, struct removal, task);
    struct client *client = removal->client;
    module_state_deinit(&removal->forgotten);
    if (removal->result > 0) {
        module_deinit(&removal->module->entries);
        client->module_count--;
        if (client->greeted) /* Otherwise the hang-up has refunded it. */
            quota_add(&client->account.quota, RESOURCE_MODULES, -1);
    }
    client_send_status(client, removal->request_id, MIN(removal->result, 0), &removal->error);
    client->loading--;
    reclaim_if_grown(&daemon_of(client)->reclaim);
    account_unref(&client->account);
    free(removal);
}

/* Admission looks a callback up and lists its job under the same lock, so no job can slip past. */
static int take_callbacks_away(struct account *account, uint64_t callback,
                               struct loaded_module **out, struct error *error)
{
    HOLD_LOCK(&account->lock);
    const struct routine *routine = table_find(&account->callbacks, callback);
    if (!routine || !routine->env)
        return fail(error, -EINVAL, "this client has no callback %" PRIu64, callback);
    list_for_each(struct pool_job, job, &account->jobs, link)
        if (job->base.routine->env == routine->env)
            return fail(error, -EBUSY, "a job of '%s' has not ended",
                        job->base.routine->entry.name);
    struct loaded_module *module = *out = loaded_module_of(routine->env);
    for (size_t i = 0; i < module->entries.routine_count; i++)
        table_remove(&account->callbacks, module->callback_ids[i]);
    module->is_published = false;
    return 0;
}

int request_unload_module(struct client *client, uint64_t id, const Wsd__UnloadModule *request,
                          struct error *error)
{
    struct removal *removal = calloc(1, sizeof *removal);
    const int r =
        removal ? take_callbacks_away(&client->account, request->callback, &removal->module, error)
                : fail_memory(error);
    if (r < 0) {
        free(removal);
        return r;
    }
    removal->task = (struct background_task){ .run = remove_module, .finish = finish };
    removal->client = client;
    removal->request_id = id;
    removal->may_run_code = !client->account.has_lost_a_thread;
    account_ref(&client->account);
    client->loading++;
    background_tasks_add(&client->clients->loop->background, &removal->task);
    return 0;
}
