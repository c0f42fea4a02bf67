#include "proto/plugin.h"

#include <dlfcn.h>
#include <string.h>

#include "proto/dependencies.h"
#include "proto/loader.h"
#include "proto/util.h"

/* Returns false if there is no such file, or if it is one of the system's libraries. */
static bool locate(const struct loaded_object *caller, const char *name, char out[static PATH_MAX])
{
    char other[PATH_MAX];
    if (strchr(name, '/'))
        return library_search_path(name, caller->origin, out) &&
               !library_is_systems(strrchr(out, '/') + 1, out);
    return library_search_as(caller->handle, name, out) &&
           !(library_search_cache(name, other) && library_search_defaults(name, other) &&
             strcmp(other, out) == 0);
}

static const struct loaded_object *find_by_file(const struct loader *loader, const char *path)
{
    struct file_identity identity;
    const struct loaded_object *object = file_identity_of(path, &identity) ? loader->newest : NULL;
    while (object && memcmp(&object->identity, &identity, sizeof identity) != 0)
        object = object->older;
    return object;
}

static const struct loaded_object *find_by_name(const struct loader *loader, const char *name)
{
    const struct loaded_object *object = loader->newest;
    while (object && strcmp(object->name, name) != 0)
        object = object->older;
    return object;
}

static const char *find_origin(const void *loader, const char *name)
{
    const struct loaded_object *object = find_by_name(loader, name);
    return object ? object->origin : NULL;
}

static const struct loaded_object *load(struct loader *loader, const char *path)
{
    CLEANUP(bundle_freep) Wsd__Bundle *bundle = NULL;
    struct loaded_object *object;
    struct error error;
    if (bundle_from_path(path, &bundle, &error) < 0 ||
        dependencies_of_plugin(bundle, find_origin, loader, &error) < 0 ||
        loader_add_own(loader, bundle, &object, &error) < 0)
        return NULL;
    loader->has_plugins = true;
    loader_construct(object);
    return object;
}

/* Whatever fails here is given to the real dlopen(), which leaves the cause for dlerror(). */
static void *plugin_dlopen(const char *name, int flags)
{
    const struct loaded_object *caller = loaders_find((uintptr_t)__builtin_return_address(0));
    if (!name || !*name || !caller || !loader_lock(caller->loader))
        return dlopen(name, flags);
    char path[PATH_MAX];
    const struct loaded_object *object = find_by_name(caller->loader, name);
    const bool has_file = !object && locate(caller, name, path);
    if (has_file)
        object = find_by_file(caller->loader, path);
    if (has_file && !object && !(flags & (RTLD_GLOBAL | RTLD_NOLOAD)))
        object = load(caller->loader, path);
    loader_unlock(caller->loader);
    return object ? object->handle : dlopen(has_file ? path : name, flags);
}

static int plugin_dlclose(void *handle)
{
    const struct link_map *map;
    return dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && loaders_find(map->l_addr)
               ? 0
               : dlclose(handle);
}

/* Libraries find their data and their plugins by their own path. */
static int plugin_dladdr(const void *address, Dl_info *out)
{
    const int r = dladdr(address, out);
    const struct loaded_object *object = r ? loaders_find((uintptr_t)address) : NULL;
    if (object && object->origin)
        out->dli_fname = object->origin;
    return r;
}

const struct redirect plugin_redirects[] = {
    REDIRECT("dlopen", plugin_dlopen),
    REDIRECT("dlclose", plugin_dlclose),
    REDIRECT("dladdr", plugin_dladdr),
    { 0 },
};
