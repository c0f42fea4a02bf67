#include "libclient/resolve.h"

#include <stdio.h>
#include <string.h>

#include "proto/image.h"
#include "proto/module.h"
#include "proto/paths.h"

#define ORIGIN "$ORIGIN/"

struct known_module {
    struct known_module *next;
    struct image image; /* Empty unless it is what the daemon loaded. */
    struct module code; /* Empty unless the caller may help. */
    Wsd__Reply *description;
    struct callback *callbacks;
    size_t callback_count;
};

static void known_module_freep(struct known_module **pointer)
{
    struct known_module *module = *pointer;
    if (!module)
        return;
    module_unload(&module->code);
    image_deinit(&module->image);
    wire_reply_freep(&module->description);
    free(module->callbacks);
    free(module);
}

void modules_forget(ws_client *client)
{
    while (client->modules) {
        struct known_module *module = client->modules;
        client->modules = module->next;
        known_module_freep(&module);
    }
}

static int copy_from_path(struct image *image, const char *module, struct error *error)
{
    if (strncmp(module, ORIGIN, strlen(ORIGIN)) != 0)
        return image_copy_path(image, module, error);
    char program[PATH_MAX] = { 0 }, path[2 * PATH_MAX];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return fail_errno(error, "cannot find the program's folder: %m");
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(program, '/') - program), program,
             module + strlen(ORIGIN));
    return image_copy_path(image, path, error);
}

static int copy_installed(struct image *image, const char *module, struct error *error)
{
    char path[PATH_MAX];
    const int r = paths_installed_module(module, path, error);
    return r < 0 ? r : image_copy_path(image, path, error);
}

static int load_in_daemon(ws_client *client, struct known_module *module, const char *installed,
                          struct error *error)
{
    Wsd__LoadModule load = WSD__LOAD_MODULE__INIT;
    WIRE_SET(&load, installed, installed != NULL);
    load.name = (char *)installed;
    Wsd__Request request = WSD__REQUEST__INIT;
    request.body_case = WSD__REQUEST__BODY_LOAD_MODULE;
    request.load_module = &load;
    return link_call(&client->link, &request, module->image.fd, WSD__REPLY__BODY_MODULE,
                     &module->description, error);
}

static void read_description(struct callback *callback, const Wsd__Callback *description)
{
    callback->daemon_id = description->id;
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
        if (module->description)
            read_description(&module->callbacks[i], module->description->module->callbacks[i]);
        if (module->code.routine_count == count)
            module->callbacks[i].routine = module->code.routines[i];
    }
    return 0;
}

static int load(ws_client *client, struct known_module *module, const char *installed,
                struct error *error)
{
    int r = client->is_inline ? module_load(&module->code, module->image.fd, error)
                              : load_in_daemon(client, module, installed, error);
    if (r < 0 || client->is_inline)
        return r < 0 ? r : make_callbacks(module, module->code.routine_count, error);

    /* A module that loads in the daemon but not here still works, without the caller's help. */
    const Wsd__Module *description = module->description->module;
    struct error ignored;
    if (!description->same_code)
        image_deinit(&module->image);
    else if (client->may_help && module->image.fd >= 0)
        module_load(&module->code, module->image.fd, &ignored);
    return make_callbacks(module, description->n_callbacks, error);
}

/* Needs the resolve lock. */
static int find_or_load(ws_client *client, const char *name, struct known_module **out,
                        struct error *error)
{
    CLEANUP(known_module_freep) struct known_module *module = calloc(1, sizeof *module);
    if (!module)
        return fail_memory(error);
    module->image = IMAGE_INIT;
    const bool installed = !strchr(name, '/');
    int r = (installed ? copy_installed : copy_from_path)(&module->image, name, error);
    /* The daemon has its own copy of an installed module. Only helping needs one here. */
    if (r < 0 && (!installed || client->is_inline))
        return r;

    for (*out = client->modules; *out; *out = (*out)->next)
        if (image_equals(&(*out)->image, &module->image))
            return 0;

    r = load(client, module, installed ? name : NULL, error);
    if (r == -ENOENT && installed)
        error_prefix(error, "a name without a slash means an installed module: ");
    if (r < 0)
        return r;
    module->next = client->modules;
    *out = client->modules = module;
    module = NULL;
    return 0;
}

/* Needs the resolve lock. */
static int find_callback(ws_client *client, struct known_module *module, const char *name,
                         ws_callback_id *out, struct error *error)
{
    for (size_t i = 0; i < module->callback_count; i++) {
        struct callback *callback = &module->callbacks[i];
        if (strcmp(callback->routine.entry.name, name) != 0)
            continue;
        uint64_t index = 0;
        pthread_mutex_lock(&client->lock);
        if (!callback->id && table_add(&client->callbacks, callback, &index) == 0)
            callback->id = (uint64_t)client->serial << 32 | index;
        pthread_mutex_unlock(&client->lock);
        *out = callback->id;
        return callback->id ? 0 : fail_memory(error);
    }
    error->text[0] = '\0';
    for (size_t i = module->callback_count; i-- > 0;)
        error_prefix(error, " '%s'", module->callbacks[i].routine.entry.name);
    error_prefix(error, "it has no callback '%s', only", name);
    return -ENOENT;
}

int ws_resolve(ws_client *client, const char *module, const char *name, ws_callback_id *out)
{
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0)
        return r;
    if (!module || !name || !out)
        return fail(error, -EINVAL, "`module`, `name` or `out` is NULL");
    if (strnlen(module, PATH_MAX) == PATH_MAX)
        return fail(error, -ENAMETOOLONG, "the module's path is over %d bytes", PATH_MAX - 1);

    struct known_module *known = NULL;
    pthread_mutex_lock(&client->resolve_lock);
    r = find_or_load(client, module, &known, error);
    if (r == 0)
        r = find_callback(client, known, name, out, error);
    pthread_mutex_unlock(&client->resolve_lock);
    if (r < 0)
        error_prefix(error, "module %.200s: ", module);
    return r;
}
