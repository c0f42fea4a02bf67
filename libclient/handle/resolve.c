#include "libclient/handle/resolve.h"

#include <stdio.h>
#include <string.h>

#include "common/base/memfd.h"
#include "common/base/text.h"
#include "common/loader/dependencies.h"
#include "libclient/handle/attach.h"
#include "libclient/handle/borrowing.h"
#include "libclient/handle/cancellation.h"
#include "libclient/local/local_code.h"
#include "proto/wire/paths.h"

#define ORIGIN "$ORIGIN/"

/*
 * A load is tried again if the daemon dies or restarts, but only this many times, since the module
 * may be the cause.
 */
#define MAX_DEATHS   3
#define MAX_RESTARTS 30

static void known_module_freep(struct known_module **pointer)
{
    struct known_module *module = *pointer;
    if (!module)
        return;
    module_deinit(&module->code);
    bundle_freep(&module->bundle);
    free(module->library_identities.data);
    wire_reply_freep(&module->description);
    free(module->callbacks);
    free(module->name);
    free(module);
}

/* Frees the callback if it is a local one. The others are part of their modules. */
static void local_callback_free(void *item)
{
    struct callback *callback = item;
    if (callback->module)
        return;
    free((char *)callback->routine.entry.name);
    free(callback);
}

void modules_forget(ws_client *client)
{
    table_clear(&client->callbacks, local_callback_free);
    while (client->modules) {
        struct known_module *module = client->modules;
        client->modules = module->next;
        known_module_freep(&module);
    }
    local_code_unload(&client->loader);
}

static int copy_from_path(Wsd__Bundle **out, const char *module, struct error *error)
{
    if (strncmp(module, ORIGIN, strlen(ORIGIN)) != 0)
        return bundle_from_path(module, out, error);
    char program[PATH_MAX] = { 0 }, path[2 * PATH_MAX];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return fail_errno(error, "cannot find the program's folder: %m");
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(program, '/') - program), program,
             module + strlen(ORIGIN));
    return bundle_from_path(path, out, error);
}

static int copy_installed(Wsd__Bundle **out, const char *module, struct error *error)
{
    char path[PATH_MAX];
    const int r = paths_installed_module(module, path, error);
    return r < 0 ? r : bundle_from_path(path, out, error);
}

static bool is_installed(const char *name)
{
    return !strchr(name, '/');
}

static int gather(struct known_module *module, struct error *error)
{
    const char *name = module->name;
    int r = (is_installed(name) ? copy_installed : copy_from_path)(&module->bundle, name, error);
    if (r == 0)
        r = dependencies_gather(module->bundle, error);
    if (r == 0 && !(module->library_identities = bundle_library_identities(module->bundle)).data)
        r = fail_memory(error);
    if (r < 0)
        bundle_freep(&module->bundle);
    return r;
}

/*
 * Fills in a LoadModule request, and sets *fd to the memfd that goes with it, if any. If the module
 * is an installed one, or the daemon takes no bundles, the memfd has only the module's own bytes.
 */
static int describe_module(const struct known_module *module, const struct session *session,
                           Wsd__LoadModule *load, int *fd, struct error *error)
{
    WIRE_SET(load, installed, is_installed(module->name));
    if (!module->bundle)
        return 0;
    const ProtobufCBinaryData bytes = module->bundle->objects[0]->contents;
    if (load->installed)
        WIRE_SET(load, library_identities, module->library_identities);
    else if (session_is_able(session, WSD__ABILITY__ABILITY_BUNDLES))
        WIRE_SET(load, is_bundle, true);
    *fd = load->is_bundle ? bundle_pack(module->bundle, error)
                          : memfd_from("wsd-module", bytes.data, bytes.len, error);
    return MIN(*fd, 0);
}

static int send_once(const struct known_module *module, struct session *session, uint64_t limit_ns,
                     Wsd__Reply **out, struct error *error)
{
    char label[ERROR_TEXT_SIZE];
    Wsd__LoadModule load = WSD__LOAD_MODULE__INIT;
    CLEANUP(closep) int fd = -1;
    const int r = describe_module(module, session, &load, &fd, error);
    load.name = load.installed ? module->name : text_printable(label, sizeof label, module->name);
    return r != 0 ? r
                  : connection_call(&session->connection, REQUEST(LOAD_MODULE, load_module, &load),
                                    fd, WSD__REPLY__BODY_MODULE, out, limit_ns, error);
}

static int send_module(const struct known_module *module, struct session *session,
                       uint64_t limit_ns, Wsd__Reply **out, struct error *error)
{
    int r = send_once(module, session, limit_ns, out, error);
    if (r == -ESTALE && module->bundle && (r = bundle_copy_files(module->bundle, error)) == 0)
        r = send_once(module, session, limit_ns, out, error);
    return r == -ESTALE ? -ENOEXEC : r;
}

/*
 * Records the daemon's id for each callback. They are matched by name, since an installed module
 * may have been upgraded.
 */
static void take_ids(struct known_module *module, const Wsd__Module *description)
{
    for (size_t i = 0; i < module->callback_count; i++) {
        struct callback *callback = &module->callbacks[i];
        callback->may_help = description->same_code && callback->routine.entry.loop;
        callback->daemon_id = UINT64_MAX; /* The daemon refuses this id. */
        for (size_t step = 0; step < description->n_callbacks; step++) {
            const Wsd__Callback *other =
                description->callbacks[(i + step) % description->n_callbacks];
            if (strcmp(wire_string(other->name), callback->routine.entry.name) == 0) {
                callback->daemon_id = other->id;
                break;
            }
        }
    }
}

bool module_is_registered(const struct known_module *module, const struct session *session)
{
    return module->session == session->serial;
}

int module_register(const struct registration *registration, struct known_module *module,
                    struct error *error)
{
    ws_client *client = registration->client;
    if (module_is_registered(module, registration->session))
        return 0;
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    pthread_mutex_unlock(&client->lock);
    int r = send_module(module, registration->session, registration->limit_ns, &reply, error);
    pthread_mutex_lock(&client->lock);
    if (r == 0 && client->session != registration->session)
        r = fail(error, -ESHUTDOWN, "the daemon went away");
    if (r != 0) {
        error_prefix(error, "module %.200s, in a new daemon: ", module->name);
        return r;
    }
    take_ids(module, reply->module);
    module->session = client->session->serial;
    return 0;
}

/* Loads a new module in the daemon. Needs the set-up lock, and drops it while it reattaches. */
static int load_in_daemon(ws_client *client, struct known_module *module, struct error *error)
{
    for (int deaths = 0, restarts = 0;;) {
        module->session = client->session->serial;
        int r = send_module(module, client->session, NO_DEADLINE, &module->description, error);
        if (!connection_was_lost(r) ||
            (r == -ESHUTDOWN ? ++restarts == MAX_RESTARTS : ++deaths == MAX_DEATHS))
            return r == -ESHUTDOWN ? -ECONNRESET : r;

        struct session *lost = handle_hold_session(client);
        pthread_mutex_unlock(&client->setup_lock);
        r = reattach(client, lost, NO_DEADLINE, error);
        handle_release_session(client, lost);
        pthread_mutex_lock(&client->setup_lock);
        if (r < 0)
            return r;
    }
}

static void read_description(struct callback *callback, const Wsd__Callback *description)
{
    callback->routine.kind = description->kind;
    callback->routine.reduces = description->reduces;
    ws_entry *entry = &callback->routine.entry;
    entry->name = wire_string(description->name);
    entry->args_size = description->args_size;
    entry->range_count = description->range_count;
    entry->result_size = description->result_size;
    for (size_t i = 0; i < MIN(description->n_ranges, WS_MAX_RANGES); i++) {
        const Wsd__RangeSpec *range = description->ranges[i];
        entry->ranges[i] = (ws_range_spec){ range->item_size, range->align, range->readonly != 0 };
    }
}

static int make_callbacks(struct known_module *module, size_t count, struct error *error)
{
    module->callbacks = calloc(count, sizeof *module->callbacks);
    if (!module->callbacks)
        return fail_memory(error);
    module->callback_count = count;
    for (size_t i = 0; i < count; i++) {
        module->callbacks[i].module = module;
        if (module->description)
            read_description(&module->callbacks[i], module->description->module->callbacks[i]);
        if (module->code.routine_count == count)
            module->callbacks[i].routine = module->code.routines[i];
    }
    if (module->description)
        take_ids(module, module->description->module);
    return 0;
}

static int load(ws_client *client, struct known_module *module, struct error *error)
{
    int r = client->is_inline ? local_code_load(&client->loader, module->bundle, &module->code,
                                                &module->object, error)
                              : load_in_daemon(client, module, error);
    if (r < 0 || client->is_inline)
        return r < 0 ? r : make_callbacks(module, module->code.routine_count, error);

    /* A module that loads in the daemon but not here still works, without the caller's help. */
    const Wsd__Module *description = module->description->module;
    struct error ignored;
    if (!description->same_code)
        bundle_freep(&module->bundle);
    else if (client->may_help && module->bundle &&
             local_code_may_run(bundle_traits(module->bundle)))
        local_code_load(&client->loader, module->bundle, &module->code, &module->object, &ignored);
    return make_callbacks(module, description->n_callbacks, error);
}

/*
 * Whether two modules have the same bytes and libraries. If only the daemon has the known module's
 * bytes, it is an installed one, and the names are compared instead.
 */
static bool is_same(const struct known_module *known, const struct known_module *wanted)
{
    if (known->bundle)
        return wanted->bundle &&
               bytes_equal(known->library_identities, wanted->library_identities) &&
               bytes_equal(known->bundle->objects[0]->contents,
                           wanted->bundle->objects[0]->contents);
    const size_t length = paths_module_stem(wanted->name);
    return is_installed(wanted->name) && length == paths_module_stem(known->name) &&
           strncmp(known->name, wanted->name, length) == 0;
}

/* Needs the set-up lock. */
static int find_or_load(ws_client *client, const char *name, struct known_module **out,
                        struct error *error)
{
    CLEANUP(known_module_freep) struct known_module *module = calloc(1, sizeof *module);
    if (!module)
        return fail_memory(error);
    if (!(module->name = strdup(name)))
        return fail_memory(error);
    const bool installed = is_installed(name);
    int r = gather(module, error);
    /* The daemon has its own copy of an installed module. The library needs one only to run it. */
    if (r < 0 && (!installed || client->is_inline))
        return r;

    for (*out = client->modules; *out; *out = (*out)->next)
        if (!(*out)->is_unloaded && is_same(*out, module))
            return 0;

    r = load(client, module, error);
    if (r == -ENOENT && installed)
        error_prefix(error, "a name without a slash means an installed module: ");
    if (r < 0)
        return r;
    pthread_mutex_lock(&client->lock);
    module->next = client->modules;
    *out = client->modules = module;
    pthread_mutex_unlock(&client->lock);
    module = NULL;
    return 0;
}

/* Gives the callback an id, unless it has one. */
static int publish(ws_client *client, struct callback *callback, ws_callback_id *out,
                   struct error *error)
{
    uint64_t index = 0;
    HOLD_LOCK(&client->lock);
    if (!callback->id && table_add(&client->callbacks, callback, &index) == 0)
        callback->id = (uint64_t)client->serial << 32 | index;
    *out = callback->id;
    return callback->id ? 0 : fail_memory(error);
}

/* Needs the set-up lock. */
static int find_callback(ws_client *client, struct known_module *module, const char *name,
                         ws_callback_id *out, struct error *error)
{
    for (size_t i = 0; i < module->callback_count; i++) {
        struct callback *callback = &module->callbacks[i];
        if (strcmp(callback->routine.entry.name, name) != 0)
            continue;
        if (callback->routine.kind > KIND_TASK)
            return fail(error, -ENOEXEC,
                        "'%s' is a kind of callback that this library lacks; upgrade it", name);
        return publish(client, callback, out, error);
    }
    error->text[0] = '\0';
    for (size_t i = module->callback_count; i-- > 0;)
        error_prefix(error, " '%s'", module->callbacks[i].routine.entry.name);
    error_prefix(error, "it has no callback '%s', only", name);
    return -ENOENT;
}

int ws_resolve(ws_client *client, const char *module, const char *name, ws_callback_id *out)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0)
        return r;
    if (!module || !name || !out)
        return fail(error, -EINVAL, "`module`, `name` or `out` is NULL");
    if (strnlen(module, PATH_MAX) == PATH_MAX)
        return fail(error, -ENAMETOOLONG, "the module's path is over %d bytes", PATH_MAX - 1);

    struct known_module *known = NULL;
    pthread_mutex_lock(&client->setup_lock);
    r = find_or_load(client, module, &known, error);
    if (r == 0)
        r = find_callback(client, known, name, out, error);
    pthread_mutex_unlock(&client->setup_lock);
    if (r < 0)
        error_prefix(error, "module %.200s: ", module);
    return r;
}

int ws_resolve_local(ws_client *client, const ws_entry *entry, ws_callback_id *out)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0)
        return r;
    if (!entry || !out)
        return fail(error, -EINVAL, "`entry` or `out` is NULL");
    struct callback *callback = calloc(1, sizeof *callback);
    if (!callback)
        return fail_memory(error);
    ws_entry named = *entry;
    named.name = entry->name && entry->name[0] ? entry->name : "(local)";
    r = module_add(&(struct module){ .routines = &callback->routine }, &named, 0, error);
    callback->routine.is_local = true;
    if (r == 0 && !client->is_inline)
        r = borrowing_start(client, error);
    if (r == 0) {
        client->has_local_callbacks = true;
        r = publish(client, callback, out, error);
    }
    if (r < 0)
        local_callback_free(callback);
    return r == -ENOEXEC ? -EINVAL : r;
}
