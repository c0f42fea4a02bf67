/*
 * ws_unload(). What describes the module's callbacks is kept until the client disconnects, so that
 * their ids are never reused, and a job that names one gets a clear error.
 */
#include <inttypes.h>

#include "libclient/handle/cancellation.h"
#include "libclient/handle/future.h"
#include "libclient/handle/resolve.h"
#include "libclient/local/local_code.h"

/* A future counts as its module's user until it has settled, which nobody may have asked it to. */
static void settle_users(const struct list *futures, const struct known_module *module)
{
    list_for_each(ws_future, future, futures, link)
        if (future->call.module == module && future->known_to)
            future_settle_if_ended(future);
}

static bool is_in_daemon(const ws_client *client, const struct known_module *module)
{
    return module_is_registered(module, client->session) &&
           !connection_has_ended(&client->session->connection);
}

/* Marks the module as unloaded, so that no more calls use it. Needs the client's lock. */
static int retire(ws_client *client, struct known_module *module, struct error *error)
{
    if (module->is_unloaded)
        return fail(error, -EINVAL, "it has been unloaded already");
    if (is_in_daemon(client, module) &&
        !session_is_able(client->session, WSD__ABILITY__ABILITY_UNLOAD))
        return fail(error, -EOPNOTSUPP, "this daemon cannot unload a module; upgrade it");
    handle_release_kept_calls(client);
    settle_users(&client->futures, module);
    settle_users(&client->freed_futures, module);
    if (module->users)
        return fail(error, -EBUSY, "a job that uses it has not ended; wait for that first");
    module->is_unloaded = true;
    return 0;
}

/* A daemon that has gone has unloaded the module too. */
static int unload_in_daemon(struct session *session, uint64_t daemon_id, struct error *error)
{
    Wsd__UnloadModule unload = WSD__UNLOAD_MODULE__INIT;
    WIRE_SET(&unload, callback, daemon_id);
    const int r =
        connection_call(&session->connection, REQUEST(UNLOAD_MODULE, unload_module, &unload), -1,
                        WSD__REPLY__BODY__NOT_SET, NULL, NO_DEADLINE, error);
    return connection_was_lost(r) ? 0 : r;
}

/* Needs the set-up lock, which keeps the client's session as it is. */
static int unload(ws_client *client, const struct callback *callback, struct error *error)
{
    struct known_module *module = callback->module;
    connection_drain(&client->session->connection, 0);
    pthread_mutex_lock(&client->lock);
    int r = retire(client, module, error);
    const bool asks_daemon = is_in_daemon(client, module);
    pthread_mutex_unlock(&client->lock);
    if (r < 0)
        return r;
    if (asks_daemon)
        r = unload_in_daemon(client->session, callback->daemon_id, error);
    local_code_remove(&module->code, module->object);
    bundle_freep(&module->bundle);
    module->bundle = NULL;
    return r;
}

int ws_unload(ws_client *client, ws_callback_id id)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0)
        return r;
    pthread_mutex_lock(&client->lock);
    const struct callback *callback = table_find(&client->callbacks, (uint32_t)id);
    pthread_mutex_unlock(&client->lock);
    if (!callback || callback->id != id || !callback->module)
        return fail(error, -EINVAL,
                    "the callback, %#" PRIx64 ", is not from this client's ws_resolve()", id);
    HOLD_LOCK(&client->setup_lock);
    if ((r = unload(client, callback, error)) < 0)
        error_prefix(error, "module %.200s: ", callback->module->name);
    return r;
}
