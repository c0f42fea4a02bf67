/*
 * The LoadModule request. A background task reads the module, tries it in a child process and loads
 * it. The control thread then gives its callbacks ids, and replies.
 */
#include <string.h>

#include "common/base/text.h"
#include "common/loader/dependencies.h"
#include "daemon/requests/handlers.h"
#include "proto/wire/paths.h"

static_assert((int)KIND_EACH == WSD__CALLBACK_KIND__CALLBACK_KIND_EACH &&
                  (int)KIND_TASK == WSD__CALLBACK_KIND__CALLBACK_KIND_TASK,
              "kinds go on the wire as they are");

struct loading {
    struct background_task task;
    struct client *client; /* The loading holds a reference to this client's account. */
    uint64_t request_id;
    int fd; /* The client's copy of the module, or -1. */
    bool is_bundle;
    char name[MODULE_NAME_SIZE];
    char installed_path[PATH_MAX];          /* Empty if the client's copy is the one to load. */
    ProtobufCBinaryData library_identities; /* The data is NULL if the client sent none. */

    /* The remaining fields are written by the background task, and read once it has ended. */
    int result;
    struct error error;
    struct loaded_module *module;
    bool same_code;
};

/* A Callback message with what it points to. */
struct description {
    Wsd__Callback callback;
    Wsd__RangeSpec ranges[WS_MAX_RANGES];
    Wsd__RangeSpec *range_pointers[WS_MAX_RANGES];
};

/*
 * Whether the client's copy is the same code as the installed module. The copy is not trusted, so
 * it is only compared, and never parsed.
 */
static bool is_clients_code(const struct loading *loading, const Wsd__Bundle *installed)
{
    const ProtobufCBinaryData own = installed->objects[0]->contents;
    ProtobufCBinaryData sent = { 0 }, identities = bundle_library_identities(installed);
    const bool is_same =
        image_read_file(loading->fd, own.len, &sent.data, &sent.len, &(struct error){ 0 }) == 0 &&
        bytes_equal(own, sent) &&
        (!loading->library_identities.data ||
         (identities.data && bytes_equal(identities, loading->library_identities)));
    free(sent.data);
    free(identities.data);
    return is_same;
}

static bool names_files(const Wsd__Bundle *bundle)
{
    for (size_t i = 0; i < bundle->n_objects; i++)
        if (bundle->objects[i]->source == SOURCE_FILE)
            return true;
    return false;
}

static int read_and_load(struct loading *loading, struct error *error)
{
    struct module_set *set = loading->client->modules;
    CLEANUP(bundle_freep) Wsd__Bundle *bundle = NULL;
    int r = loading->installed_path[0] ? bundle_from_path(loading->installed_path, &bundle, error)
            : loading->is_bundle       ? bundle_unpack(loading->fd, &bundle, error)
                                       : bundle_from_fd(loading->fd, &bundle, error);
    if (r < 0)
        return r;
    /*
     * Only the client can copy the files that it named, since its paths may lead to other files in
     * the daemon.
     */
    const bool may_copy_files = !names_files(bundle);
    if ((r = dependencies_complete(bundle, error)) < 0)
        return r;
    loading->same_code = !loading->installed_path[0] || is_clients_code(loading, bundle);
    r = module_set_load(set, bundle, loading->name, &loading->module, error);
    if (r == -ESTALE && may_copy_files && (r = bundle_copy_files(bundle, error)) == 0)
        r = module_set_load(set, bundle, loading->name, &loading->module, error);
    return r;
}

static void load(struct background_task *task)
{
    struct loading *loading = CONTAINER_OF(task, struct loading, task);
    loading->result = atomic_load(&loading->client->account.closed)
                          ? fail(&loading->error, -ECONNRESET, "the client has gone")
                          : read_and_load(loading, &loading->error);
}

static void describe(struct description *out, const struct routine *routine, uint64_t id)
{
    const ws_entry *entry = &routine->entry;
    Wsd__Callback *callback = &out->callback;
    wsd__callback__init(callback);
    WIRE_SET(callback, id, id);
    WIRE_SET(callback, args_size, entry->args_size);
    WIRE_SET(callback, range_count, entry->range_count);
    WIRE_SET(callback, kind, routine->kind);
    WIRE_SET(callback, result_size, entry->result_size);
    WIRE_SET(callback, reduces, routine->reduces);
    WIRE_SET(callback, nested, entry->nested != 0);
    callback->name = (char *)entry->name;
    callback->ranges = out->range_pointers;
    callback->n_ranges = MIN(entry->range_count, WS_MAX_RANGES);
    for (size_t i = 0; i < callback->n_ranges; i++) {
        Wsd__RangeSpec *range = out->range_pointers[i] = &out->ranges[i];
        wsd__range_spec__init(range);
        WIRE_SET(range, item_size, entry->ranges[i].item_size);
        WIRE_SET(range, align, entry->ranges[i].align);
        WIRE_SET(range, readonly, entry->ranges[i].readonly != 0);
    }
}

static int publish_callbacks(struct loading *loading)
{
    const struct module *module = &loading->module->entries;
    const size_t count = module->routine_count;
    CLEANUP(freep) struct description *descriptions = calloc(count, sizeof *descriptions);
    CLEANUP(freep) Wsd__Callback **callbacks = calloc(count, sizeof(Wsd__Callback *));
    uint64_t *ids = loading->module->callback_ids = calloc(count, sizeof *ids);
    if (!descriptions || !callbacks || !ids)
        return fail_memory(&loading->error);
    for (size_t i = 0; i < count; i++) {
        if (account_add_callback(&loading->client->account, &module->routines[i], &ids[i]) < 0)
            return fail_memory(&loading->error);
        describe(&descriptions[i], &module->routines[i], ids[i]);
        callbacks[i] = &descriptions[i].callback;
    }
    /* If the client holds loans, its jobs in the pool may from now on need those seats. */
    pool_wake_monitor(loading->client->clients->pool);

    Wsd__Module message = WSD__MODULE__INIT;
    message.callbacks = callbacks;
    message.n_callbacks = count;
    WIRE_SET(&message, same_code, loading->same_code);
    client_send(loading->client, loading->request_id, REPLY(MODULE, module, &message));
    return 0;
}

static void loading_free(struct loading *loading)
{
    closep(&loading->fd);
    free(loading->library_identities.data);
    free(loading);
}

static void finish(struct background_task *task, int result)
{
    struct loading *loading = CONTAINER_OF(task, struct loading, task);
    struct client *client = loading->client;
    int r = result < 0 ? fail(&loading->error, result, "the daemon cannot start a thread")
                       : loading->result;
    if (r == 0 && daemon_of(client)->monitor.faulted.has_lost_a_lock &&
        client->modules->loader.shares_locks)
        r = fail(&loading->error, -ESHUTDOWN, "the daemon is restarting, to free a library's lock");
    /*
     * Refund the quota if the load failed, or if the daemon has already hung up on the client. The
     * refund at the hang-up did not include this module.
     */
    if (r < 0 || !client->greeted)
        quota_add(&client->account.quota, RESOURCE_MODULES, -1);
    if (r == 0) {
        loading->module->is_installed = loading->installed_path[0];
        loading->module->is_published = true;
        client->module_count++;
        r = publish_callbacks(loading);
    } else if (r == -ENOSPC && client->clients->unloader.residue.static_tls) {
        daemon_of(client)->must_reexec = true;
        r = fail(&loading->error, -ESHUTDOWN, "the daemon is restarting, to regain static TLS");
    } else if (r == -ENOSPC) {
        r = fail(&loading->error, -ENOEXEC,
                 "other modules have all of the daemon's static TLS; build this one without "
                 "-ftls-model=initial-exec");
    }
    if (r < 0)
        client_send_status(client, loading->request_id, r, &loading->error);
    client->loading--;
    reclaim_if_grown(&daemon_of(client)->reclaim);
    account_unref(&client->account);
    loading_free(loading);
}

static int read_request(struct loading *loading, const Wsd__LoadModule *request,
                        struct error *error)
{
    text_printable(loading->name, sizeof loading->name,
                   request->name ? request->name : "(unnamed)");
    loading->is_bundle = request->is_bundle;
    if (request->has_library_identities) {
        const ProtobufCBinaryData sent = request->library_identities;
        loading->library_identities = (ProtobufCBinaryData){ sent.len, malloc(sent.len + 1) };
        if (!loading->library_identities.data)
            return fail_memory(error);
        if (sent.len)
            memcpy(loading->library_identities.data, sent.data, sent.len);
    }
    return request->installed
               ? paths_installed_module(wire_string(request->name), loading->installed_path, error)
               : 0;
}

int request_load_module(struct client *client, uint64_t id, const Wsd__LoadModule *request, int *fd,
                        struct error *error)
{
    if (!request->installed && !client->peer.is_trusted)
        return fail(error, -EPERM,
                    "user %u may only name installed modules; put this one in the daemon's "
                    "module folder, or add the user to the daemon's trusted group",
                    client->peer.credentials.uid);
    if (!request->installed && *fd < 0)
        return fail(error, -EBADF, "LoadModule needs a descriptor, and an fd_count of 1");

    if (!client->modules && !(client->modules = module_set_new(daemon_of(client)->redirects)))
        return fail_memory(error);
    struct loading *loading = calloc(1, sizeof *loading);
    if (!loading)
        return fail_memory(error);
    loading->fd = take_fd(fd);
    int r = read_request(loading, request, error);
    if (r == 0)
        r = quota_charge(&client->account.quota, RESOURCE_MODULES, 1, error);
    if (r < 0) {
        loading_free(loading);
        return r;
    }
    loading->task = (struct background_task){ .run = load, .finish = finish };
    loading->client = client;
    loading->request_id = id;
    account_ref(&client->account);
    client->loading++;
    background_tasks_add(&client->clients->loop->background, &loading->task);
    return 0;
}
