#include "common/loader/dependencies.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "common/base/util.h"
#include "common/loader/library_search.h"
#include "common/loader/library_sources.h"
#include "proto/wire/paths.h"

/*
 * The state of one search for a bundle's libraries. Like the dynamic loader, it visits objects
 * breadth first, so a name is looked up on behalf of the first object that needs it.
 */
struct search {
    Wsd__Bundle *bundle;
    /* Whether this process will load the bundle, so that a missing library is an error. */
    bool is_final;
    copy_finder *find_copy; /* NULL unless the bundle is a plugin's. */
    const void *context;
    size_t first_added;
    /*
     * These arrays are indexed like the bundle's objects. Images from `first_added` on are mapped.
     */
    struct image images[BUNDLE_MAX_OBJECTS]; /* Empty if its libraries are not searched for. */
    size_t needed_by[BUNDLE_MAX_OBJECTS];
};

/* A process can have only one C library, whatever a module's rpath offers. */
static bool is_part_of_libc(const char *name)
{
    static const char *const patterns[] = {
        "libc.so.6",       "libm.so.6",      "libmvec.so.1", "libdl.so.2",
        "libpthread.so.0", "librt.so.1",     "libutil.so.1", "libanl.so.1",
        "libresolv.so.2",  "ld-linux*.so.*", "ld64.so.*",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static bool search_tag(const struct search *search, size_t index, int64_t tag, const char *name,
                       char out[static PATH_MAX])
{
    const struct image *image = &search->images[index];
    return library_search_folders(name, image_string(image, image_tag(image, tag)),
                                  search->bundle->objects[index]->path, out);
}

/* Finds the file of a library that object `needer` needs, searching in the order of ld.so(8). */
static bool locate(const struct search *search, size_t needer, const char *name,
                   char out[static PATH_MAX])
{
    if (strchr(name, '/'))
        return library_search_path(name, search->bundle->objects[needer]->path, out);
    const bool has_runpath = image_tag(&search->images[needer], DT_RUNPATH);
    for (size_t i = needer; !has_runpath; i = search->needed_by[i]) {
        if (search_tag(search, i, DT_RPATH, name, out))
            return true;
        if (i == 0)
            break;
    }
    return library_search_folders(name, paths_getenv("LD_LIBRARY_PATH"), NULL, out) ||
           search_tag(search, needer, DT_RUNPATH, name, out) ||
           (!search->is_final && library_search_loaded(name, out)) ||
           library_search_cache(name, out) || library_search_defaults(name, out);
}

/* Appends a library that has been found. One that is too large to copy is loaded in place. */
static int add_file(struct search *search, size_t needer, const char *name, const char *path,
                    bool is_shared, struct error *error)
{
    Wsd__Bundle *bundle = search->bundle;
    int r = bundle_add(bundle, name, path, SOURCE_COPY, error);
    if (r < 0)
        return r;
    const size_t index = bundle->n_objects - 1;
    search->needed_by[index] = needer;
    r = image_map(&search->images[index], path, error);
    if (r < 0)
        error_prefix(error, "its library %.200s: ", path);
    else if (is_shared || search->images[index].size > IMAGE_MAX_SIZE)
        bundle->objects[index]->source = SOURCE_FILE;
    return r;
}

static int add_library(struct search *search, size_t needer, const char *name, struct error *error)
{
    Wsd__Bundle *bundle = search->bundle;
    char path[PATH_MAX];
    if (is_part_of_libc(name))
        return bundle_add(bundle, name, NULL, SOURCE_RUNTIME, error);
    const char *copied = search->find_copy ? search->find_copy(search->context, name) : NULL;
    if (copied)
        return add_file(search, needer, name, copied, false, error);
    if (!locate(search, needer, name, path))
        return !search->is_final
                   ? 0
                   : fail(error, -ENOEXEC,
                          "cannot find its library %.200s; link the module with -Wl,-rpath, or add "
                          "the library's folder to the program's LD_LIBRARY_PATH",
                          name);

    return add_file(search, needer, name, path, library_is_systems(name, path), error);
}

static int add_all(struct search *search, struct error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < search->bundle->n_objects; i++) {
        const char *name;
        for (size_t at = 0; r == 0 && (name = image_next_needed(&search->images[i], &at));)
            if (!bundle_find(search->bundle, name))
                r = add_library(search, i, name, error);
    }
    return r;
}

static int add_libraries(Wsd__Bundle *bundle, bool is_final, copy_finder *find_copy,
                         const void *context, struct error *error)
{
    CLEANUP(freep) struct search *search = calloc(1, sizeof *search);
    if (!search)
        return fail_memory(error);
    search->bundle = bundle;
    search->is_final = is_final;
    search->find_copy = find_copy;
    search->context = context;
    search->first_added = bundle->n_objects;
    for (size_t i = 0; i < bundle->n_objects; i++)
        if (bundle->objects[i]->source == SOURCE_COPY)
            search->images[i] = bundle_image(bundle, i);

    int r = add_all(search, error);
    if (r == 0)
        library_sources_choose(bundle, search->images, search->first_added);
    for (size_t i = search->first_added; i < bundle->n_objects; i++) {
        if (r == 0 && bundle->objects[i]->source == SOURCE_COPY)
            r = bundle_copy_object(bundle->objects[i], error);
        image_unmap(&search->images[i]);
    }
    return r;
}

int dependencies_gather(Wsd__Bundle *bundle, struct error *error)
{
    return add_libraries(bundle, false, NULL, NULL, error);
}

int dependencies_complete(Wsd__Bundle *bundle, struct error *error)
{
    return add_libraries(bundle, true, NULL, NULL, error);
}

int dependencies_of_plugin(Wsd__Bundle *bundle, copy_finder *find_copy, const void *context,
                           struct error *error)
{
    return add_libraries(bundle, true, find_copy, context, error);
}
