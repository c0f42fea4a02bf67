#include "daemon/modules/module_set.h"

#include <string.h>

#include "common/loader/traits.h"
#include "daemon/accounts/mappings.h"
#include "daemon/modules/probe.h"
#include "daemon/modules/static_tls.h"
#include "daemon/modules/thread_data.h"

/* A copy maps its segments, the one that relinking adds, and the holes and splits between them. */
#define MAPPINGS_PER_COPY 8

struct module_set *module_set_new(const struct redirect *redirects)
{
    struct module_set *set = calloc(1, sizeof *set);
    if (set) {
        set->loader.redirects = redirects;
        thread_group_init(&set->threads);
    }
    return set;
}

void module_set_free(struct module_set *set)
{
    if (!set || set->is_kept)
        return;
    /* The loader is in the list of loaders even if every load has failed. */
    loader_deinit(&set->loader, false);
    for (struct loaded_module *module = set->newest, *older; module; module = older) {
        older = module->older;
        module_deinit(&module->entries);
        free(module->callback_ids);
        locale_free_all(module->locales);
        free(module);
    }
    free(set);
}

static uint64_t count_mappings(const Wsd__Bundle *bundle)
{
    uint64_t count = 0;
    for (size_t i = 0; i < bundle->n_objects; i++)
        count += bundle->objects[i]->source == SOURCE_COPY ? MAPPINGS_PER_COPY : 0;
    return count;
}

static int map_bundle(struct module_set *set, const Wsd__Bundle *bundle, struct loaded_object **out,
                      struct error *error)
{
    const uint64_t mappings = count_mappings(bundle);
    int r = mappings_charge(set->mappings, mappings, error);
    if (r < 0)
        return r;
    r = probe_module(bundle, error);
    /* The probe had enough static TLS for the bundle, so other modules must have used it up. */
    if (r == 0 && (r = loader_add(&set->loader, bundle, out, error)) < 0 &&
        strstr(error->text, "static TLS"))
        r = -ENOSPC;
    if (r < 0)
        mappings_refund(mappings);
    else
        set->mappings += mappings;
    return r;
}

static void run_constructors(void *object)
{
    loader_construct(object);
}

static int construct(struct module_set *set, struct loaded_module *module,
                     struct loaded_object *object, struct error *error)
{
    module_state_note_loaded(&set->state, object);
    const int r = thread_group_call(&set->threads, &module->env, run_constructors, object,
                                    MODULE_TIME_LIMIT_S, error);
    module_state_note_constructed(&set->state);
    set->is_broken = r < 0;
    if (r < 0)
        error_prefix(error, "in the daemon, its constructors ");
    return r;
}

static int load(struct module_set *set, const Wsd__Bundle *bundle, struct loaded_module *module,
                struct error *error)
{
    struct loaded_object *object = NULL;
    int r =
        set->is_closed ? fail(error, -ECONNRESET, "the client has gone")
        : set->is_broken
            ? fail(error, -ENOEXEC,
                   "an earlier module's constructor or destructor failed in the daemon, so this "
                   "client must connect again")
            : map_bundle(set, bundle, &object, error);
    if (!object) {
        free(module);
        return r;
    }
    /* The module's code may run from here on, so it stays in the set even if it is refused. */
    module->object = object;
    module->older = set->newest;
    set->newest = module;
    if ((r = construct(set, module, object, error)) < 0)
        return r;
    uint32_t traits = bundle_traits(bundle);
    if (traits & TRAIT_OPENS_PLUGINS)
        traits |= TRAIT_CHANGES_THREAD | TRAIT_USES_THREADS;
    r = module_init(&module->entries, object->handle, traits, error);
    for (size_t i = 0; i < module->entries.routine_count; i++) {
        module->entries.routines[i].module = module->name;
        module->entries.routines[i].env = &module->env;
    }
    return r;
}

int module_set_load(struct module_set *set, const Wsd__Bundle *bundle,
                    const char name[static MODULE_NAME_SIZE], struct loaded_module **out,
                    struct error *error)
{
    struct loaded_module *module = *out = calloc(1, sizeof *module);
    if (!module)
        return fail_memory(error);
    module->env.code = &set->loader;
    module->set = set;
    module->size = bundle->objects[0]->contents.len;
    memcpy(module->name, name, sizeof module->name);

    HOLD_LOCK(&set->lock);
    return load(set, bundle, module, error);
}

/* Destroys thread-local data before the globals, as a program does for its main thread. */
static void run_destructors(void *loader)
{
    thread_data_destroy_client(loader);
    loader_destruct(loader);
}

static uint64_t static_tls_of(const struct loaded_object *object)
{
    return object->tls_size <= STATIC_TLS_SIZE ? object->tls_size : 0;
}

static void run_removed_destructors(void *removed)
{
    thread_data_destroy_removed(removed);
    loader_destruct_removed(removed);
}

int module_set_remove(struct loaded_module *module, struct module_state *forgotten,
                      struct error *error)
{
    struct module_set *set = module->set;
    HOLD_LOCK(&set->lock);
    if (set->is_closed || set->is_broken ||
        module->entries.routines[0].traits & TRAITS_AGAINST_REMOVAL)
        return 0;
    struct loaded_object *removed = loader_remove(module->object);
    if (!removed && module->object->is_wanted) /* The loader's lock could not be had. */
        return 0;
    module_state_forget(&set->state, removed, forgotten);
    if (removed && thread_group_call(&set->threads, &module->env, run_removed_destructors, removed,
                                     MODULE_TIME_LIMIT_S, error) < 0) {
        set->is_broken = true;
        error_prefix(error, "in the daemon, its destructors ");
        return -ENOEXEC;
    }
    for (const struct loaded_object *object = removed; object; object = object->next_removed) {
        const uint64_t mappings = MIN(set->mappings, MAPPINGS_PER_COPY);
        set->mappings -= mappings;
        mappings_refund(mappings);
        set->removed_tls += static_tls_of(object);
    }
    loader_close_removed(removed);
    module->is_removed = true;
    return 1;
}

static uint64_t measure_static_tls(const struct loader *loader)
{
    uint64_t size = 0;
    for (const struct loaded_object *object = loader->newest; object; object = object->older)
        size += static_tls_of(object);
    return size;
}

/* Runs the destructors and stops the threads. Returns whether the modules may be unloaded. */
static bool shut_down(struct module_set *set, bool has_lost_a_thread, struct error *trouble)
{
    bool is_clean = !has_lost_a_thread && !set->is_broken;
    if (is_clean && thread_group_call(&set->threads, &set->newest->env, run_destructors,
                                      &set->loader, MODULE_TIME_LIMIT_S, trouble) < 0) {
        error_prefix(trouble, "its modules' destructors ");
        is_clean = false;
    }
    if (!thread_group_close(&set->threads))
        return false;
    thread_data_forget_client(&set->loader);
    return is_clean && !(loader_traits(&set->loader) & TRAIT_LEAVES_POINTERS);
}

struct residue module_set_close(struct module_set *set, bool has_lost_a_thread,
                                struct error *trouble)
{
    HOLD_LOCK(&set->lock);
    struct residue residue = { .static_tls = set->removed_tls + measure_static_tls(&set->loader) };
    trouble->text[0] = '\0';
    set->is_closed = true;
    set->is_kept = set->newest && !shut_down(set, has_lost_a_thread, trouble);
    module_state_deinit(&set->state);
    if (set->is_kept) {
        residue.mappings = set->mappings;
        for (const struct loaded_module *module = set->newest; module; module = module->older)
            residue.modules += !module->is_removed;
        for (struct loaded_object *object = set->loader.newest; object; object = object->older)
            kept_fd_close(&object->copy);
    } else {
        loader_deinit(&set->loader, false);
        mappings_refund(set->mappings);
    }
    return residue;
}

bool module_set_may_outlast_jobs(struct module_set *set)
{
    return thread_group_count(&set->threads) || loader_traits(&set->loader) & TRAIT_USES_THREADS;
}

bool module_set_has_state(struct module_set *set)
{
    for (const struct loaded_module *module = set->newest; module; module = module->older)
        if (module->env.locale && !module->is_removed)
            return true;
    return set->loader.has_plugins || module_state_exists(&set->state);
}
