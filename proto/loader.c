#include "proto/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "proto/fp_mode.h"
#include "proto/memfd.h"
#include "proto/shared_library.h"
#include "proto/traits.h"
#include "proto/util.h"

/* It is recursive because a destructor, which dlclose() runs in a guest, may fork. */
static pthread_mutex_t fork_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* glibc passes these to every constructor, and some language runtimes depend on that. */
static int argument_count;
static char **arguments;

__attribute__((constructor)) static void note_arguments(int argc, char **argv)
{
    argument_count = argc;
    arguments = argv;
}

void loaders_before_fork(void)
{
    pthread_mutex_lock(&fork_lock);
}

void loaders_after_fork(bool is_child)
{
    if (is_child)
        fork_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    else
        pthread_mutex_unlock(&fork_lock);
}

/* The daemon's children only execute other programs, so it needs no such care. */
static void hold_forks(const struct loader *loader, bool holds)
{
    if (loader->is_guest)
        (holds ? pthread_mutex_lock : pthread_mutex_unlock)(&fork_lock);
}

/* One call of loader_add(). Its arrays follow the bundle's objects. */
struct load {
    struct loader *loader;
    const Wsd__Bundle *bundle;
    bool may_adopt; /* The program's own libraries may stand in for copies. */
    const char *paths[BUNDLE_MAX_OBJECTS];
    bool is_copy[BUNDLE_MAX_OBJECTS];
    struct loaded_object *fresh[BUNDLE_MAX_OBJECTS]; /* NULL if the process has it already. */
    struct loaded_object *newest;                    /* The loader's list, with those in front. */
};

static void object_free(struct loaded_object *object)
{
    kept_fd_close(&object->copy);
    free(object->path);
    free(object->needed_paths);
    free(object);
}

/* The path has the process id because gdb would take "self" for itself. */
static int object_new(struct loaded_object **out, struct error *error)
{
    char pid[16] = { 0 }, path[48];
    if (readlink("/proc/self", pid, sizeof pid - 1) < 0)
        return fail(error, -ENOEXEC, "loading needs /proc to be mounted: %m");
    CLEANUP(closep) int fd = memfd_new_empty("wsd-module", error);
    if (fd < 0)
        return fd;
    snprintf(path, sizeof path, "/proc/%s/fd/%d", pid, fd);
    struct loaded_object *object = *out = calloc(1, sizeof *object);
    if (!object)
        return fail_memory(error);
    object->copy = kept_fd_take(take_fd(&fd));
    return (object->path = spell_uniquely(path)) ? 0 : fail_memory(error);
}

static const struct loaded_object *find_twin(const struct loader *loader,
                                             const struct loaded_object *object)
{
    const struct loaded_object *other = loader->newest;
    while (other && (memcmp(&other->identity, &object->identity, sizeof other->identity) != 0 ||
                     strcmp(other->needed_paths, object->needed_paths) != 0))
        other = other->older;
    return other;
}

static const char *find_needed(const void *context, const char *name, bool *is_copy)
{
    const struct load *load = context;
    const size_t index = bundle_find(load->bundle, name);
    *is_copy = index && load->is_copy[index];
    return index && load->paths[index] ? load->paths[index] : name;
}

static char *join_needed_paths(const struct load *load, const struct image *image)
{
    char *joined = NULL;
    size_t size;
    FILE *out = open_memstream(&joined, &size);
    const char *name;
    for (size_t at = 0; out && (name = image_next_needed(image, &at));)
        fprintf(out, "%s:", find_needed(load, name, &(bool){ 0 }));
    return out && fclose(out) == 0 ? joined : NULL;
}

/* A second copy of a library that the program has would repeat what its constructors register. */
static const char *adopt(const struct load *load, size_t index)
{
    return index && load->may_adopt ? shared_library_adopt(load->bundle->objects[index]) : NULL;
}

/* Gives a path to the object and to all that it needs, and lists the fresh ones in that order. */
/* NOLINTNEXTLINE(misc-no-recursion): each call gives another of the bundle's objects a path. */
static int place(struct load *load, size_t index, struct error *error)
{
    const Wsd__SharedObject *source = load->bundle->objects[index];
    if (load->paths[index] || (load->paths[index] = adopt(load, index)))
        return 0;
    int r = object_new(&load->fresh[index], error);
    if (r < 0)
        return r;
    struct loaded_object *object = load->fresh[index];
    load->paths[index] = object->path;
    load->is_copy[index] = true;

    const struct image image = bundle_image(load->bundle, index);
    const char *name;
    for (size_t at = 0; (name = image_next_needed(&image, &at));)
        if ((r = place(load, bundle_find(load->bundle, name), error)) < 0)
            return r;
    if (!(object->needed_paths = join_needed_paths(load, &image)))
        return fail_memory(error);
    if (index)
        memcpy(&object->identity, source->identity.data, sizeof object->identity);

    const struct loaded_object *twin = index ? find_twin(load->loader, object) : NULL;
    if (twin) {
        load->paths[index] = twin->path;
        load->fresh[index] = NULL;
        object_free(object);
    } else {
        object->older = load->newest;
        load->newest = object;
    }
    return 0;
}

static int list_own_symbols(const struct load *load, struct hsearch_data *table,
                            struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < load->bundle->n_objects; i++)
        count += load->is_copy[i] ? bundle_image(load->bundle, i).symbol_count : 0;
    int r = hcreate_r(2 * count, table) ? 0 : fail_memory(error);
    for (size_t i = 0; r == 0 && i < load->bundle->n_objects; i++) {
        if (!load->is_copy[i])
            continue;
        const struct image image = bundle_image(load->bundle, i);
        r = relink_list_symbols(&image, table, error);
    }
    return r;
}

static int write_copies(const struct load *load, struct error *error)
{
    CLEANUP(hdestroy_r) struct hsearch_data own_symbols = { 0 };
    int r = list_own_symbols(load, &own_symbols, error);
    for (size_t i = 0; r == 0 && i < load->bundle->n_objects; i++) {
        if (!load->fresh[i])
            continue;
        const struct image image = bundle_image(load->bundle, i);
        const struct relinking how = {
            .path = load->paths[i],
            .origin = load->bundle->objects[i]->path,
            .find_needed = find_needed,
            .context = load,
            .own_symbols = &own_symbols,
            .redirects = load->loader->redirects,
            .keeps_destructors = load->loader->is_guest,
        };
        r = relink(&image, &how, load->fresh[i]->copy.number, error);
    }
    return r;
}

/* The loader's message has made-up paths, which would only puzzle the reader. */
static int fail_as_loader_did(const struct load *load, struct error *error)
{
    error_format(error, "%s", dlerror());
    for (size_t i = 0; i < load->bundle->n_objects; i++) {
        const char *name = i ? load->bundle->objects[i]->name : "the module";
        char *found = load->is_copy[i] ? strstr(error->text, load->paths[i]) : NULL;
        if (!found)
            continue;
        const struct error old = *error;
        const int before = (int)(found - error->text);
        const char *rest = old.text + before + strlen(load->paths[i]);
        if (i == 0 && before == 0)
            error_format(error, "%s", rest + strspn(rest, ": "));
        else
            error_format(error, "%.*s%s%s", before, old.text, name, rest);
    }
    return -ENOEXEC;
}

static void describe(struct loaded_object *object, const struct image *image)
{
    const struct link_map *map;
    dlinfo(object->handle, RTLD_DI_LINKMAP, &map);
    object->base = map->l_addr;
    for (size_t i = 0; i < image->header->e_phnum; i++) {
        const ElfW(Phdr) *segment = &image->segments[i];
        const uintptr_t start = object->base + segment->p_vaddr;
        if (segment->p_type == PT_TLS)
            object->tls_size = segment->p_memsz;
        if (segment->p_type != PT_LOAD)
            continue;
        object->end = start + segment->p_memsz;
        if (segment->p_flags & PF_W) {
            object->data_start = object->data_start ? object->data_start : start;
            object->data_end = object->end;
        }
    }
    object->traits = traits_of(image);
    object->constructors =
        (struct hooks){ image_tag(image, DT_INIT), image_tag(image, DT_INIT_ARRAY),
                        image_tag(image, DT_INIT_ARRAYSZ) };
    object->destructors =
        (struct hooks){ image_tag(image, DT_FINI), image_tag(image, DT_FINI_ARRAY),
                        image_tag(image, DT_FINI_ARRAYSZ) };
}

/* The module is first, and brings in the rest. */
static int open_copies(struct load *load, struct error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < load->bundle->n_objects; i++) {
        struct loaded_object *object = load->fresh[i];
        if (!object)
            continue;
        const struct image image = bundle_image(load->bundle, i);
        if ((object->handle = dlopen(object->path, RTLD_NOW | RTLD_LOCAL)))
            describe(object, &image);
        else
            r = fail_as_loader_did(load, error);
    }
    return r;
}

int loader_add(struct loader *loader, const Wsd__Bundle *bundle, const struct loaded_object **out,
               struct error *error)
{
    CLEANUP(freep) struct load *load = calloc(1, sizeof *load);
    if (!load)
        return fail_memory(error);
    load->loader = loader;
    load->bundle = bundle;
    const struct image module = bundle_image(bundle, 0);
    load->may_adopt = loader->is_guest && !(traits_of(&module) & TRAIT_CHANGES_CXX_RUNTIME);
    load->newest = loader->newest;

    /* A library that was built with -ffast-math has a constructor that changes the modes. */
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_reset();
    hold_forks(loader, true);
    int r = shared_libraries_load(bundle, load->paths, error);
    if (r == 0)
        r = place(load, 0, error);
    if (r == 0)
        r = write_copies(load, error);
    if (r == 0)
        r = open_copies(load, error);
    hold_forks(loader, false);
    if (r == 0)
        *out = loader->newest = load->newest;
    for (size_t i = 0; r < 0 && i < bundle->n_objects; i++)
        if (load->fresh[i])
            object_free(load->fresh[i]);
    return r;
}

/* NOLINTNEXTLINE(misc-no-recursion): it stops at the objects of an earlier bundle. */
static void construct(struct loaded_object *object)
{
    if (!object || object->is_constructed)
        return;
    construct(object->older);
    object->is_constructed = true;
    typedef void constructor(int argc, char **argv, char **envp);
    const struct hooks *hooks = &object->constructors;
    constructor *const *array = (constructor *const *)(object->base + hooks->array);
    if (hooks->function)
        ((constructor *)(object->base + hooks->function))(argument_count, arguments, environ);
    for (size_t i = 0; i < hooks->array_size / sizeof *array; i++)
        array[i](argument_count, arguments, environ);
}

void loader_construct(struct loader *loader)
{
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_reset();
    construct(loader->newest);
}

void loader_destruct(struct loader *loader)
{
    typedef void destructor(void);
    for (struct loaded_object *object = loader->newest; object; object = object->older) {
        const struct hooks *hooks = &object->destructors;
        destructor *const *array = (destructor *const *)(object->base + hooks->array);
        if (!object->is_constructed)
            continue;
        for (size_t i = hooks->array_size / sizeof *array; i-- > 0;)
            array[i]();
        if (hooks->function)
            ((destructor *)(object->base + hooks->function))();
    }
}

void loader_deinit(struct loader *loader, bool keeps_code)
{
    struct loaded_object *object = atomic_exchange(&loader->newest, NULL);
    while (object) {
        struct loaded_object *older = object->older;
        hold_forks(loader, true);
        if (!keeps_code)
            dlclose(object->handle);
        hold_forks(loader, false);
        object_free(object);
        object = older;
    }
}

bool loader_contains(const struct loader *loader, uintptr_t address)
{
    for (const struct loaded_object *object = loader->newest; object; object = object->older)
        if (address >= object->base && address < object->end)
            return true;
    return false;
}

uint32_t loader_traits(const struct loader *loader)
{
    uint32_t traits = 0;
    for (const struct loaded_object *object = loader->newest; object; object = object->older)
        traits |= object->traits;
    return traits;
}
