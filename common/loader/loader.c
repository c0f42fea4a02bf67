#include "common/loader/loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "common/base/fp_mode.h"
#include "common/loader/copy_file.h"
#include "common/loader/shared_library.h"
#include "common/loader/traits.h"

#define LOCK_LIMIT_S 10

/* Every loader that is in use, under `list_lock`. No other lock is taken while that is held. */
static struct list loaders = { &loaders, &loaders };
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * The number of loads and unloads that are under way in a client's process, under `list_lock`.
 * fork() waits for them. This is a count and not a lock because loads must not exclude one another:
 * one may start in a constructor that the dynamic loader runs under its own lock.
 */
static unsigned loads;
/* This thread's part of `loads`. A destructor that dlclose() runs may itself load, or fork. */
static _Thread_local unsigned own_loads;
static pthread_cond_t loads_have_ended = PTHREAD_COND_INITIALIZER;

/* glibc passes these to every constructor, and some language runtimes depend on that. */
static int argument_count;
static char **arguments;

__attribute__((constructor)) static void note_arguments(int argc, char **argv)
{
    argument_count = argc;
    arguments = argv;
}

static void reset_lock(pthread_mutex_t *lock)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

static struct timespec lock_deadline(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LOCK_LIMIT_S;
    return deadline;
}

void loaders_before_fork(void)
{
    const struct timespec deadline = lock_deadline();
    pthread_mutex_lock(&list_lock);
    while (loads && !own_loads &&
           pthread_cond_timedwait(&loads_have_ended, &list_lock, &deadline) == 0)
        continue;
}

/* A child initializes the locks again, since the threads that held or awaited them are gone. */
void loaders_after_fork(bool is_child)
{
    if (is_child) {
        list_for_each(struct loader, listed, &loaders, link)
            reset_lock(&listed->lock);
        pthread_cond_init(&loads_have_ended, NULL);
        loads = own_loads;
    }
    pthread_mutex_unlock(&list_lock);
}

static void set_listed(struct loader *loader, bool is_listed)
{
    HOLD_LOCK(&list_lock);
    if (is_listed && !loader->is_listed) {
        reset_lock(&loader->lock);
        list_append(&loaders, &loader->link);
    } else if (!is_listed && loader->is_listed) {
        list_unlink(&loader->link);
    }
    loader->is_listed = is_listed;
}

bool loader_lock(struct loader *loader)
{
    const struct timespec deadline = lock_deadline();
    return pthread_mutex_timedlock(&loader->lock, &deadline) == 0;
}

void loader_unlock(struct loader *loader)
{
    pthread_mutex_unlock(&loader->lock);
}

/*
 * Brackets a load or an unload, for which loaders_before_fork() waits. It does nothing in the
 * daemon, whose children only execute other programs.
 */
static void hold_forks(const struct loader *loader, bool holds)
{
    if (!loader->is_in_client)
        return;
    HOLD_LOCK(&list_lock);
    own_loads += holds ? 1 : -1;
    loads += holds ? 1 : -1;
    if (!loads)
        pthread_cond_broadcast(&loads_have_ended);
}

/*
 * The dynamic loader runs one dlopen() or dlclose() at a time, under a lock that ThreadSanitizer
 * cannot see. In a build with ThreadSanitizer, this takes or releases a second lock, which shows it
 * that ordering among the daemon's threads.
 */
static void show_loader_lock(const struct loader *loader, bool holds)
{
#ifdef __SANITIZE_THREAD__
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!loader->is_in_client)
        (holds ? pthread_mutex_lock : pthread_mutex_unlock)(&lock);
#else
    (void)loader, (void)holds;
#endif
}

/* The state of one call of loader_add(). Its arrays are indexed like the bundle's objects. */
struct load {
    struct loader *loader;
    const Wsd__Bundle *bundle;
    bool uses_files; /* Whether the copies are ordinary files, and not memfds. */
    bool may_adopt;  /* The program's own libraries may stand in for copies. */
    const char *paths[BUNDLE_MAX_OBJECTS];
    bool is_copy[BUNDLE_MAX_OBJECTS];
    /* The copies that this call makes. An entry is NULL if the process has that object already. */
    struct loaded_object *fresh[BUNDLE_MAX_OBJECTS];
    /* The loader's list, with the fresh copies in front. */
    struct loaded_object *newest;
};

static void object_free(struct loaded_object *object)
{
    kept_fd_close(&object->copy);
    free(object->path);
    free(object->name);
    free(object->origin);
    free(object->needed_paths);
    free(object);
}

/* Frees an object that was never loaded, and so has no symbols worth keeping. */
static void object_discard(const struct load *load, struct loaded_object *object)
{
    if (load->uses_files && object->copy.number >= 0)
        unlink(object->path);
    object_free(object);
}

/* Allocates an object with an empty file for its copy. */
static int object_new(const struct load *load, const Wsd__SharedObject *source,
                      struct loaded_object **out, struct error *error)
{
    struct loaded_object *object = *out = calloc(1, sizeof *object);
    if (!object)
        return fail_memory(error);
    const char *name = source->path ? source->path : *source->name ? source->name : "module.so";
    const int fd = load->uses_files
                       ? copy_file_new(name, source->contents.len, &object->path, error)
                       : copy_file_new_in_memory(&object->path, error);
    object->copy = kept_fd_take(MAX(fd, -1));
    if (fd < 0)
        return fd;
    if (source->identity.len == sizeof object->identity)
        memcpy(&object->identity, source->identity.data, sizeof object->identity);
    object->name = strdup(source->name);
    object->origin = source->path ? strdup(source->path) : NULL;
    return object->name && (object->origin || !source->path) ? 0 : fail_memory(error);
}

/* Returns an object that the loader has from the same file with the same libraries, or NULL. */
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

/*
 * Returns the path of the program's own instance of a library, or NULL if the library must be
 * copied. A second instance would repeat whatever its constructors register.
 */
static const char *adopt(const struct load *load, size_t index)
{
    const Wsd__SharedObject *library = load->bundle->objects[index];
    /* A system library is copied only because the module must not share it. */
    return index && load->may_adopt && !library_is_systems(library->name, library->path)
               ? shared_library_adopt(library)
               : NULL;
}

/*
 * Chooses the path to load an object by, and does likewise for all that it needs. Each fresh copy
 * goes on the front of the list after the libraries that it needs.
 */
/* NOLINTNEXTLINE(misc-no-recursion): each call gives another of the bundle's objects a path. */
static int place(struct load *load, size_t index, struct error *error)
{
    const Wsd__SharedObject *source = load->bundle->objects[index];
    if (load->paths[index] || (load->paths[index] = adopt(load, index)))
        return 0;
    int r = object_new(load, source, &load->fresh[index], error);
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

    const struct loaded_object *twin = index ? find_twin(load->loader, object) : NULL;
    if (twin) {
        load->paths[index] = twin->path;
        load->fresh[index] = NULL;
        object_discard(load, object);
    } else {
        object->loader = load->loader;
        object->starts_a_bundle = load->newest == load->loader->newest;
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
            .keeps_destructors = load->loader->is_in_client,
        };
        r = relink(&image, &how, load->fresh[i]->copy.number, error);
    }
    return r;
}

/*
 * Fails with the message of dlerror(). The copies' paths in it would only puzzle the reader, so
 * they are replaced by the objects' names.
 */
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

/* Opens each fresh copy. The module comes first, and its dlopen() maps all of the others. */
static int open_copies(struct load *load, struct error *error)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < load->bundle->n_objects; i++) {
        struct loaded_object *object = load->fresh[i];
        if (!object)
            continue;
        const struct image image = bundle_image(load->bundle, i);
        show_loader_lock(load->loader, true);
        object->handle = dlopen(object->path, RTLD_NOW | RTLD_LOCAL);
        show_loader_lock(load->loader, false);
        if (object->handle)
            describe(object, &image);
        else
            r = fail_as_loader_did(load, error);
    }
    return r;
}

static int add_copies(struct loader *loader, const Wsd__Bundle *bundle, bool uses_files,
                      struct loaded_object **out, struct error *error)
{
    CLEANUP(freep) struct load *load = calloc(1, sizeof *load);
    if (!load)
        return fail_memory(error);
    load->uses_files = uses_files;
    load->loader = loader;
    load->bundle = bundle;
    load->may_adopt = loader->is_in_client && !(bundle_traits(bundle) & TRAIT_CHANGES_CXX_RUNTIME);
    load->newest = loader->newest;

    /* A library that was built with -ffast-math has a constructor that changes the modes. */
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_reset();
    hold_forks(loader, true);
    int r = shared_libraries_load(bundle, load->paths, error);
    /* Going backwards gives the order in which glibc would run the constructors. */
    for (size_t i = bundle->n_objects; r == 0 && i-- > 0;)
        r = place(load, i, error);
    if (r == 0)
        r = write_copies(load, error);
    if (r == 0)
        r = open_copies(load, error);
    hold_forks(loader, false);
    if (r == 0 && shared_libraries_have_locks(bundle))
        loader->shares_locks = true;
    if (r == 0) {
        load->newest->is_wanted = true;
        atomic_store(&loader->newest, *out = load->newest);
    }
    for (size_t i = 0; r < 0 && i < bundle->n_objects; i++)
        if (load->fresh[i])
            object_discard(load, load->fresh[i]);
    return r;
}

/* A file can fail where a memfd does not, as on a file system that is full or forbids execution. */
int loader_add(struct loader *loader, const Wsd__Bundle *bundle, struct loaded_object **out,
               struct error *error)
{
    set_listed(loader, true);
    if (!loader_lock(loader))
        return fail(error, -ENOEXEC, "a plugin's constructor has crashed, or is still running");
    int r = loader->is_on_trial ? -ENOEXEC : add_copies(loader, bundle, true, out, error);
    if (r < 0 && r != -ESTALE)
        r = add_copies(loader, bundle, false, out, error);
    loader_unlock(loader);
    return r;
}

int loader_add_own(struct loader *loader, Wsd__Bundle *bundle, struct loaded_object **out,
                   struct error *error)
{
    int r = loader_add(loader, bundle, out, error);
    if (r == -ESTALE && (r = bundle_copy_files(bundle, error)) == 0)
        r = loader_add(loader, bundle, out, error);
    return r;
}

/* NOLINTNEXTLINE(misc-no-recursion): it stops at the objects of an earlier bundle. */
static void construct(struct loaded_object *object)
{
    if (!object->starts_a_bundle)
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

void loader_construct(struct loaded_object *module)
{
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_reset();
    construct(module);
}

static bool contains(const struct loaded_object *object, uintptr_t address)
{
    return address >= object->base && address < object->end;
}

typedef void destructor(void);

static bool needs(const struct loaded_object *object, const struct loaded_object *other)
{
    const char *found = object->needed_paths;
    while ((found = strstr(found, other->path)) && found[strlen(other->path)] != ':')
        found++;
    return found;
}

static void run_destructors(const struct loaded_object *object)
{
    const struct hooks *hooks = &object->destructors;
    destructor *const *array = (destructor *const *)(object->base + hooks->array);
    for (size_t i = hooks->array_size / sizeof *array; i-- > 0;)
        array[i]();
    if (hooks->function)
        ((destructor *)(object->base + hooks->function))();
}

/* A copy of libstdc++ has a pool for exceptions, which only one of its functions frees. */
static void free_exception_pool(const struct loaded_object *object)
{
    destructor *free_pool = (destructor *)dlsym(object->handle, "_ZN9__gnu_cxx9__freeresEv");
    if (object->is_constructed && contains(object, (uintptr_t)free_pool))
        free_pool();
}

/* Runs an object's destructors, after those of the objects that need it. */
/* NOLINTNEXTLINE(misc-no-recursion): each call marks another object. */
static void destruct(struct loaded_object *object)
{
    if (!object->is_constructed || object->is_destructed)
        return;
    object->is_destructed = true;
    for (struct loaded_object *user = object->loader->newest; user != object; user = user->older)
        if (!user->is_destructed && needs(user, object))
            destruct(user);
    run_destructors(object);
}

/* Runs the oldest bundle's destructors first, so that a module's can still use its plugins. */
/* NOLINTNEXTLINE(misc-no-recursion): it follows a list. */
static void destruct_bundles(struct loaded_object *newest)
{
    if (!newest)
        return;
    const struct loaded_object *first = newest;
    while (!first->starts_a_bundle)
        first = first->older;
    destruct_bundles(first->older);
    for (struct loaded_object *object = newest; object != first->older; object = object->older)
        destruct(object);
}

void loader_destruct(struct loader *loader)
{
    destruct_bundles(loader->newest);
    for (struct loaded_object *object = loader->newest; object; object = object->older)
        free_exception_pool(object);
}

static void close_object(const struct loaded_object *object)
{
    show_loader_lock(object->loader, true);
    dlclose(object->handle);
    show_loader_lock(object->loader, false);
}

/* Marks the object as used, and likewise all that it needs. */
/* NOLINTNEXTLINE(misc-no-recursion): each call marks another object. */
static void mark_used(struct loaded_object *object)
{
    object->is_used = true;
    for (struct loaded_object *other = object->loader->newest; other; other = other->older)
        if (!other->is_used && needs(object, other))
            mark_used(other);
}

struct loaded_object *loader_remove(struct loaded_object *module)
{
    struct loader *loader = module->loader;
    if (!loader_lock(loader))
        return NULL;
    module->is_wanted = false;
    for (struct loaded_object *object = loader->newest; object; object = object->older)
        object->is_used = false;
    for (struct loaded_object *object = loader->newest; object; object = object->older)
        if (object->is_wanted && !object->is_used)
            mark_used(object);

    struct loaded_object *removed = NULL, **end = &removed, *newer = NULL;
    pthread_mutex_lock(&list_lock);
    for (struct loaded_object *object = loader->newest; object; object = object->older) {
        if (object->is_used) {
            newer = object;
            continue;
        }
        atomic_store(newer ? &newer->older : &loader->newest, object->older);
        if (newer && object->starts_a_bundle)
            newer->starts_a_bundle = true;
        *end = object;
        end = &object->next_removed;
    }
    pthread_mutex_unlock(&list_lock);
    loader_unlock(loader);
    return removed;
}

bool loader_removed_contain(const struct loaded_object *removed, uintptr_t address)
{
    while (removed && !contains(removed, address))
        removed = removed->next_removed;
    return removed;
}

void loader_destruct_removed(const struct loaded_object *removed)
{
    for (const struct loaded_object *object = removed; object; object = object->next_removed)
        if (object->is_constructed)
            run_destructors(object);
    for (const struct loaded_object *object = removed; object; object = object->next_removed)
        free_exception_pool(object);
}

/* A thread that walks the loader's list may still be at one of the objects, so they are not freed.
 */
void loader_close_removed(struct loaded_object *removed)
{
    for (struct loaded_object *object = removed, *next; object; object = next) {
        struct loader *loader = object->loader;
        hold_forks(loader, true);
        close_object(object);
        hold_forks(loader, false);
        kept_fd_close(&object->copy);
        next = object->next_removed;
        object->next_removed = loader->closed;
        loader->closed = object;
    }
}

/*
 * Closes the objects, oldest first. In a client's process dlclose() runs the destructors, and a
 * module's may still use its plugins.
 */
/* NOLINTNEXTLINE(misc-no-recursion): it follows a list. */
static void close_all(const struct loaded_object *object)
{
    if (!object)
        return;
    close_all(object->older);
    close_object(object);
}

void loader_deinit(struct loader *loader, bool keeps_code)
{
    /*
     * Unlist the loader before unmapping it, since another loader may then get its addresses. In a
     * client's process it stays listed for the destructors that dlclose() runs.
     */
    if (!loader->is_in_client)
        set_listed(loader, false);
    hold_forks(loader, true);
    if (!keeps_code)
        close_all(loader->newest);
    set_listed(loader, false);
    hold_forks(loader, false);
    for (struct loaded_object *object = atomic_exchange(&loader->newest, NULL), *older; object;
         object = older) {
        older = object->older;
        object_free(object);
    }
    for (struct loaded_object *object; (object = loader->closed); object_free(object))
        loader->closed = object->next_removed;
}

struct loaded_object *loader_find(const struct loader *loader, uintptr_t address)
{
    struct loaded_object *object = loader->newest;
    while (object && !contains(object, address))
        object = object->older;
    return object;
}

bool loader_contains(const struct loader *loader, uintptr_t address)
{
    return loader_find(loader, address);
}

struct loaded_object *loaders_find(uintptr_t address)
{
    struct loaded_object *object = NULL;
    HOLD_LOCK(&list_lock);
    list_for_each(struct loader, listed, &loaders, link)
        object = object ? object : loader_find(listed, address);
    return object;
}

uint32_t loader_traits(const struct loader *loader)
{
    uint32_t traits = 0;
    for (const struct loaded_object *object = loader->newest; object; object = object->older)
        traits |= object->traits;
    return traits;
}
