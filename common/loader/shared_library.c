#include "common/loader/shared_library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/base/util.h"
#include "common/loader/library_search.h"
#include "common/loader/traits.h"

struct loaded_file {
    struct loaded_file *next;
    struct file_identity identity;
    void *handle;
    char *path;
    uintptr_t code_start, code_end; /* The bounds of its code if it takes locks, or else 0. */
};

/*
 * Any thread may push on this list. It only grows, so it needs no lock, which a fork() could leave
 * held in the child.
 */
static _Atomic(struct loaded_file *) loaded_files;

char *spell_uniquely(const char *path)
{
    static _Atomic uint64_t serial;
    char detour[2 * 64 + 1] = "", *end = detour, *spelling;
    for (uint64_t bits = atomic_fetch_add(&serial, 1) + 1; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "./" : "/");
    const char *name = strrchr(path, '/') + 1;
    return asprintf(&spelling, "%.*s%s%s", (int)(name - path), path, detour, name) < 0 ? NULL
                                                                                       : spelling;
}

static bool is_file_of(const Wsd__SharedObject *library, const struct file_identity *identity)
{
    return memcmp(library->identity.data, identity, sizeof *identity) == 0;
}

/*
 * Whether the handle is already listed under another identity than the library's. That means that
 * the file was overwritten in place after it was loaded.
 */
static bool is_overwritten(const void *handle, const Wsd__SharedObject *library)
{
    for (const struct loaded_file *file = loaded_files; file; file = file->next)
        if (file->handle == handle && !is_file_of(library, &file->identity))
            return true;
    return false;
}

static void note_locks(struct loaded_file *file)
{
    CLEANUP(image_unmap) struct image image = { 0 };
    const struct link_map *map;
    if (image_map(&image, file->path, &(struct error){ 0 }) < 0 ||
        !(traits_of_symbols(&image) & TRAIT_TAKES_LOCKS) ||
        dlinfo(file->handle, RTLD_DI_LINKMAP, &map) < 0)
        return;
    for (size_t i = 0; i < image.header->e_phnum; i++) {
        const ElfW(Phdr) *segment = &image.segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        file->code_start = file->code_start ? file->code_start : map->l_addr + segment->p_vaddr;
        file->code_end = map->l_addr + segment->p_vaddr + segment->p_memsz;
    }
}

static const struct loaded_file *find_file(const Wsd__SharedObject *library)
{
    const struct loaded_file *file = loaded_files;
    while (file && !is_file_of(library, &file->identity))
        file = file->next;
    return file;
}

static const struct loaded_file *open_file(const Wsd__SharedObject *library, int flags)
{
    const struct loaded_file *known = find_file(library);
    if (known)
        return known;

    struct loaded_file *file = calloc(1, sizeof *file);
    if (!file)
        return NULL;
    if (!file_identity_of(library->path, &file->identity) ||
        !is_file_of(library, &file->identity) || !(file->path = spell_uniquely(library->path)) ||
        !(file->handle = dlopen(file->path, flags)) || is_overwritten(file->handle, library)) {
        free(file->path);
        free(file);
        return NULL;
    }
    note_locks(file);
    file->next = loaded_files;
    while (!atomic_compare_exchange_weak(&loaded_files, &file->next, file))
        continue;
    return file;
}

const char *shared_library_adopt(const Wsd__SharedObject *library)
{
    const struct loaded_file *file = open_file(library, RTLD_NOW | RTLD_NOLOAD);
    return file ? file->path : NULL;
}

/*
 * Whether another file is already loaded under the library's name. Shared libraries need one
 * another by name, and the dynamic loader gives them the first file that it loaded under each.
 */
static bool is_name_taken(const Wsd__SharedObject *library)
{
    void *holder = dlopen(library->name, RTLD_LAZY | RTLD_NOLOAD);
    if (!holder)
        return false;
    const struct loaded_file *file = open_file(library, RTLD_LAZY | RTLD_NOLOAD);
    dlclose(holder);
    return !file || file->handle != holder;
}

static int fail_stale(const Wsd__SharedObject *library, struct error *error)
{
    return fail(error, -ESTALE,
                "the daemon cannot load the library %.120s in place; put it where the daemon can "
                "read it, and restart the daemon if that has another of the same name",
                library->path);
}

static int check_names(const Wsd__Bundle *bundle, struct error *error)
{
    for (size_t i = 1; i < bundle->n_objects; i++)
        if (bundle->objects[i]->source == SOURCE_FILE && is_name_taken(bundle->objects[i]))
            return fail_stale(bundle->objects[i], error);
    return 0;
}

/*
 * Tries to load each file that has no path yet, last first, since the later ones are needed by the
 * earlier. Returns how many it has loaded.
 */
static size_t load_some(const Wsd__Bundle *bundle, const char **paths)
{
    size_t count = 0;
    for (size_t i = bundle->n_objects; --i;) {
        const struct loaded_file *file = bundle->objects[i]->source == SOURCE_FILE && !paths[i]
                                             ? open_file(bundle->objects[i], RTLD_NOW)
                                             : NULL;
        if (file) {
            paths[i] = file->path;
            count++;
        }
    }
    return count;
}

int shared_libraries_load(const Wsd__Bundle *bundle, const char **paths, struct error *error)
{
    int r = check_names(bundle, error);
    for (size_t i = 1; r == 0 && i < bundle->n_objects; i++) {
        const Wsd__SharedObject *library = bundle->objects[i];
        if (library->source != SOURCE_RUNTIME)
            continue;
        paths[i] = library->name;
        if (!dlopen(library->name, RTLD_NOW))
            r = fail(error, -ENOEXEC, "%s; install that library where the daemon runs", dlerror());
    }
    while (r == 0 && load_some(bundle, paths))
        continue;
    for (size_t i = 1; r == 0 && i < bundle->n_objects; i++)
        if (bundle->objects[i]->source == SOURCE_FILE && !paths[i])
            r = fail_stale(bundle->objects[i], error);
    return r < 0 ? r : check_names(bundle, error);
}

bool shared_libraries_have_locks(const Wsd__Bundle *bundle)
{
    for (size_t i = 1; i < bundle->n_objects; i++)
        if (bundle->objects[i]->source == SOURCE_FILE && find_file(bundle->objects[i])->code_end)
            return true;
    return false;
}

bool shared_library_has_locks_at(uintptr_t address)
{
    for (const struct loaded_file *file = loaded_files; file; file = file->next)
        if (address >= file->code_start && address < file->code_end)
            return true;
    return false;
}
