#include "proto/module/entries.h"

#include <dlfcn.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/util.h"

#define MAX_ALIGN 4096

/* The size of an entry in the first ABI, which ended with .nested. */
#define LEAST_ENTRY_SIZE (offsetof(ws_entry, nested) + sizeof(uint64_t))

static int check_functions(const ws_entry *entry, struct error *error)
{
    if (!!entry->loop + !!entry->each + !!entry->task != 1)
        return fail(error, -ENOEXEC, "callback '%s' needs exactly one of .loop, .each and .task",
                    entry->name);
    if (entry->task && (entry->combine || entry->init))
        return fail(error, -ENOEXEC, "callback '%s' is a .task, which has nothing to .combine",
                    entry->name);
    if (!entry->task && !entry->combine && (entry->init || entry->result_size))
        return fail(error, -ENOEXEC, "callback '%s' has a result, so it needs a .combine",
                    entry->name);
    return 0;
}

static int check_entry(const struct module *module, const ws_entry *entry, struct error *error)
{
    if (!entry->name || !entry->name[0] || strlen(entry->name) > MODULE_MAX_NAME_LENGTH)
        return fail(error, -ENOEXEC, "entry %zu needs a .name of 1 to %d bytes",
                    module->routine_count, MODULE_MAX_NAME_LENGTH);
    char name[MODULE_MAX_NAME_LENGTH + 1];
    if (strcmp(text_printable(name, sizeof name, entry->name), entry->name) != 0)
        return fail(error, -ENOEXEC, "the name of callback '%s' is not printable UTF-8", name);
    if (entry->nested > 1)
        return fail(error, -ENOEXEC, "callback '%s' has a .nested that is not 0 or 1", name);
    const int r = check_functions(entry, error);
    if (r < 0)
        return r;
    if (entry->range_count != WS_ANY && entry->range_count > WS_MAX_RANGES)
        return fail(error, -ENOEXEC, "callback '%s' has a .range_count over the limit of %d",
                    entry->name, WS_MAX_RANGES);

    for (size_t i = 0; i < WS_MAX_RANGES; i++) {
        const ws_range_spec *range = &entry->ranges[i];
        if (range->align > MAX_ALIGN || range->align & (range->align - 1))
            return fail(error, -ENOEXEC,
                        "callback '%s' has an .align that is not a power of two up to %d",
                        entry->name, MAX_ALIGN);
        if (range->readonly > 1)
            return fail(error, -ENOEXEC, "callback '%s' has a .readonly that is not 0 or 1", name);
        if (i >= entry->range_count && (range->item_size || range->align || range->readonly))
            return fail(error, -ENOEXEC,
                        "callback '%s' describes more ranges than its .range_count", entry->name);
    }
    for (size_t i = 0; i < module->routine_count; i++)
        if (strcmp(module->routines[i].entry.name, entry->name) == 0)
            return fail(error, -ENOEXEC, "two callbacks are named '%s'", entry->name);
    return 0;
}

int module_add(struct module *module, const ws_entry *entry, uint32_t traits, struct error *error)
{
    const int r = check_entry(module, entry, error);
    if (r < 0)
        return r;
    struct routine *routine = &module->routines[module->routine_count];
    *routine = (struct routine){ .entry = *entry,
                                 .kind = entry->loop   ? KIND_LOOP
                                         : entry->each ? KIND_EACH
                                                       : KIND_TASK,
                                 .reduces = entry->combine,
                                 .traits = traits };
    if (!(routine->entry.name = strdup(entry->name)))
        return fail_memory(error);
    module->routine_count++;
    return 0;
}

int module_init(struct module *module, void *handle, uint32_t traits, struct error *error)
{
    *module = (struct module){ 0 };
    const ws_module_info *info = dlsym(handle, "ws_module");
    if (!info)
        return fail(error, -ENOEXEC, "it has no ws_module symbol; list its callbacks in WS_MODULE");
    if (info->abi > WS_MODULE_ABI)
        return fail(error, -ENOEXEC,
                    "it was built for module ABI %u, and wsd " PACKAGE_VERSION
                    " knows up to ABI %d; upgrade wsd",
                    info->abi, WS_MODULE_ABI);
    if (info->struct_size < sizeof *info || info->entry_size < LEAST_ENTRY_SIZE ||
        info->entry_count == 0 || info->entry_count > MODULE_MAX_ENTRIES)
        return fail(error, -ENOEXEC, "its ws_module is not a WS_MODULE of 1 to %d callbacks",
                    MODULE_MAX_ENTRIES);

    module->routines = calloc(info->entry_count, sizeof *module->routines);
    if (!module->routines)
        return fail_memory(error);
    for (size_t i = 0; i < info->entry_count; i++) {
        const char *bytes = (const char *)info->entries + i * info->entry_size;
        if (sets_unknown_fields(bytes, sizeof(ws_entry), info->entry_size))
            return fail(error, -ENOEXEC,
                        "entry %zu sets fields that wsd " PACKAGE_VERSION " lacks; upgrade wsd", i);
        ws_entry entry = { 0 };
        memcpy(&entry, bytes, MIN(info->entry_size, sizeof entry));
        const int r = module_add(module, &entry, traits, error);
        if (r < 0)
            return r;
    }
    return 0;
}

void module_deinit(struct module *module)
{
    for (size_t i = 0; i < module->routine_count; i++)
        free((char *)module->routines[i].entry.name);
    free(module->routines);
    *module = (struct module){ 0 };
}
