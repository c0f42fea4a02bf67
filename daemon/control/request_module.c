/* LoadModule: an errand copies, tries and loads the module, and then its callbacks get ids. */

#include "daemon/control/requests.h"
#include "proto/paths.h"
#include "proto/text.h"

static_assert((int)KIND_EACH == WSD__CALLBACK_KIND__CALLBACK_KIND_EACH &&
                  (int)KIND_TASK == WSD__CALLBACK_KIND__CALLBACK_KIND_TASK,
              "kinds go on the wire as they are");

struct loading {
    struct errand errand;
    struct client *client; /* Whose account it holds. */
    uint64_t request_id;
    int fd; /* The client's copy of the module, or -1. */
    char name[SHELF_NAME_SIZE];
    char installed_path[PATH_MAX]; /* Empty if that copy is the one to load. */

    /* By the errand. */
    int result;
    struct error error;
    struct shelf_item *item;
    bool same_code;
};

/* A Callback message with what it points to. */
struct description {
    Wsd__Callback callback;
    Wsd__RangeSpec ranges[WS_MAX_RANGES];
    Wsd__RangeSpec *range_pointers[WS_MAX_RANGES];
};

static void load(struct errand *errand)
{
    struct loading *loading = CONTAINER_OF(errand, struct loading, errand);
    struct error *error = &loading->error;
    struct image image = IMAGE_INIT, sent = IMAGE_INIT;
    int r;
    if (atomic_load(&loading->client->account.closed)) {
        r = fail(error, -ECONNRESET, "the client has gone");
    } else if (loading->installed_path[0]) {
        r = image_copy_path(&image, loading->installed_path, error);
        loading->same_code = r == 0 && loading->fd >= 0 &&
                             image_copy(&sent, loading->fd, error) == 0 &&
                             image_equals(&image, &sent);
        image_deinit(&sent);
    } else {
        r = image_copy(&image, loading->fd, error);
        loading->same_code = true;
    }
    loading->result = r < 0 ? r : shelf_item_new(&image, loading->name, &loading->item, error);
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
    const struct module *module = &loading->item->module;
    const size_t count = module->routine_count;
    CLEANUP(freep) struct description *descriptions = calloc(count, sizeof *descriptions);
    CLEANUP(freep) Wsd__Callback **callbacks = calloc(count, sizeof(Wsd__Callback *));
    if (!descriptions || !callbacks)
        return fail_memory(&loading->error);
    for (size_t i = 0; i < count; i++) {
        uint64_t id;
        if (account_add_callback(&loading->client->account, &module->routines[i], &id) < 0)
            return fail_memory(&loading->error);
        describe(&descriptions[i], &module->routines[i], id);
        callbacks[i] = &descriptions[i].callback;
    }

    Wsd__Module message = WSD__MODULE__INIT;
    message.callbacks = callbacks;
    message.n_callbacks = count;
    WIRE_SET(&message, same_code, loading->same_code);
    client_send(loading->client, loading->request_id, REPLY(MODULE, module, &message));
    return 0;
}

static void finish(struct errand *errand, int result)
{
    struct loading *loading = CONTAINER_OF(errand, struct loading, errand);
    struct client *client = loading->client;
    int r = result < 0 ? fail(&loading->error, result, "the daemon cannot start a thread")
                       : loading->result;
    if (r == 0) {
        loading->item->is_installed = loading->installed_path[0];
        shelf_add(&client->shelf, loading->item);
        r = publish_callbacks(loading);
    }
    if (r < 0)
        client_send_status(client, loading->request_id, r, &loading->error);
    /* If it has hung up, its shelf has been refunded without this. */
    if (result < 0 || loading->result < 0 || !client->greeted)
        quota_add(&client->account.quota, RESOURCE_MODULES, -1);
    client->loading--;
    account_unref(&client->account);
    closep(&loading->fd);
    free(loading);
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

    struct loading *loading = calloc(1, sizeof *loading);
    if (!loading)
        return fail_memory(error);
    int r = request->installed
                ? paths_installed_module(wire_string(request->name), loading->installed_path, error)
                : 0;
    if (r == 0)
        r = quota_charge(&client->account.quota, RESOURCE_MODULES, 1, error);
    if (r < 0) {
        free(loading);
        return r;
    }
    loading->errand = (struct errand){ .run = load, .finish = finish };
    text_printable(loading->name, sizeof loading->name,
                   request->name ? request->name : "(unnamed)");
    loading->client = client;
    loading->request_id = id;
    loading->fd = take_fd(fd);
    account_ref(&client->account);
    client->loading++;
    errands_add(&client->commons->errands, &loading->errand);
    return 0;
}
