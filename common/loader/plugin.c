#include "common/loader/plugin.h"

#include <dlfcn.h>
#include <string.h>

#include "common/loader/dependencies.h"

/*
 * Finds the file that the caller's dlopen() of `name` would load. Returns false if there is no such
 * file, or if it is one of the system's libraries.
 */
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

/*
 * Returns the loader's copy of the file, or NULL. As with the real dlopen(), a copy that is still
 * open matches by its path even if the file has been replaced.
 */
static struct loaded_object *find_by_file(const struct loader *loader, const char *path)
{
    struct file_identity identity = { 0 };
    const bool exists = file_identity_of(path, &identity);
    for (struct loaded_object *object = loader->newest; object; object = object->older)
        if ((exists && memcmp(&object->identity, &identity, sizeof identity) == 0) ||
            (object->open_count > 0 && object->origin && strcmp(object->origin, path) == 0))
            return object;
    return NULL;
}

static struct loaded_object *find_by_name(const struct loader *loader, const char *name)
{
    struct loaded_object *object = loader->newest;
    while (object && strcmp(object->name, name) != 0)
        object = object->older;
    return object;
}

static const char *find_origin(const void *loader, const char *name)
{
    const struct loaded_object *object = find_by_name(loader, name);
    return object ? object->origin : NULL;
}

static struct loaded_object *load(struct loader *loader, const char *path)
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

/* A plugin that cannot be copied goes to the real dlopen(), which sets dlerror() if it fails. */
void *plugin_open(const struct loaded_object *caller, const char *name, int flags)
{
    if (!name || !*name || !caller)
        return dlopen(name, flags);
    char path[PATH_MAX];
    struct loaded_object *object = find_by_name(caller->loader, name);
    if (!object && !locate(caller, name, path))
        return dlopen(name, flags);
    /* Opening a path that does not exist is the only way to put a message in dlerror(). */
    if (!loader_lock(caller->loader))
        return dlopen("/proc/a plugin's constructor has crashed, or is still running", RTLD_NOW);
    if (!object)
        object = find_by_file(caller->loader, path);
    if (!object && !(flags & (RTLD_GLOBAL | RTLD_NOLOAD)))
        object = load(caller->loader, path);
    if (object)
        object->open_count++;
    loader_unlock(caller->loader);
    return object ? object->handle : dlopen(path, flags);
}

static void *plugin_dlopen(const char *name, int flags)
{
    return plugin_open(loaders_find((uintptr_t)__builtin_return_address(0)), name, flags);
}

static int plugin_dlclose(void *handle)
{
    const struct link_map *map;
    struct loaded_object *object =
        dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? loaders_find(map->l_addr) : NULL;
    if (!object)
        return dlclose(handle);
    object->open_count--;
    return 0;
}

/* Reports the original's path, since libraries find their data and plugins by their own path. */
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
