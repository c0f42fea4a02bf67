#include "wsrun/objects/scope.h"

#include <dlfcn.h>
#include <string.h>

#include "common/base/util.h"
#include "common/loader/library_search.h"
#include "wsrun/base/report.h"

#define LIBGOMP "libgomp.so.1"

/* Every runtime defines the first, and those that descend from Intel's the second. */
#define RUNTIME_SYMBOL "omp_get_thread_num"
#define LLVM_SYMBOL    "__kmpc_fork_call"

static int read_loads(struct dl_phdr_info *info, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

unsigned long long scope_count_loads(void)
{
    unsigned long long loads = 0;
    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

static int add_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct scope *scope = argument;
    if (scope->count % 64 == 0)
        scope->objects =
            need_memory(reallocarray(scope->objects, scope->count + 64, sizeof *scope->objects));
    object_init(&scope->objects[scope->count++], info);
    scope->loads = info->dlpi_adds;
    scope->unloads = info->dlpi_subs;
    return 0;
}

const struct object *scope_object_at(const struct scope *scope, const void *address)
{
    for (size_t i = 0; address && i < scope->count; i++)
        if (object_contains(&scope->objects[i], address))
            return &scope->objects[i];
    return NULL;
}

void scope_init(struct scope *scope)
{
    *scope = (struct scope){ 0 };
    dl_iterate_phdr(add_object, scope);
    if (!(scope->own = scope_object_at(scope, (const void *)scope_init)))
        report_fatal("the dynamic loader does not list the OpenMP runtime");
}

void scope_deinit(struct scope *scope)
{
    free(scope->objects);
}

const struct object *scope_find(const struct scope *scope, const char *name)
{
    for (size_t i = 0; i < scope->count; i++)
        if (object_has_name(&scope->objects[i], name))
            return &scope->objects[i];
    return NULL;
}

int scope_redefine(const struct scope *scope, const struct object *library, const char *name,
                   void *address)
{
    const void *old = object_find(library, name, NULL);
    int r = object_redefine(library, name, address);
    for (size_t i = 0; i < scope->count; i++) {
        struct import import;
        for (size_t position = 0;
             r == 0 && object_next_named(&scope->objects[i], name, &position, &import);)
            if (*import.place == old)
                r = object_rebind(&scope->objects[i], &import, address);
    }
    return r;
}

bool object_is_runtime(const struct object *object)
{
    return object_find(object, RUNTIME_SYMBOL, NULL);
}

bool object_is_libgomp(const struct object *object)
{
    return strncmp(object_name(object), "libgomp", strlen("libgomp")) == 0 &&
           !object_find(object, LLVM_SYMBOL, NULL);
}

/*
 * Returns the first runtime among an object and all that it needs, breadth first. It marks what it
 * has reached in `is_reached`.
 */
static const struct object *search_from(const struct scope *scope, size_t root, bool *is_reached)
{
    CLEANUP(freep) size_t *queue = need_memory(calloc(scope->count + 1, sizeof *queue));
    const struct object *runtime = NULL;
    size_t length = 0;
    memset(is_reached, 0, scope->count);
    is_reached[queue[length++] = root] = true;
    for (size_t i = 0; i < length; i++) {
        const struct object *object = &scope->objects[queue[i]];
        if (!runtime && object_is_runtime(object))
            runtime = object;
        size_t position = 0;
        for (const char *name; (name = object_next_needed(object, &position));) {
            const struct object *needed = scope_find(scope, name);
            if (needed && !is_reached[needed - scope->objects])
                is_reached[queue[length++] = (size_t)(needed - scope->objects)] = true;
        }
    }
    return runtime;
}

/* No earlier object can need one of the new ones. */
size_t scope_find_root(const struct scope *scope, size_t least, const void *address)
{
    CLEANUP(freep) bool *is_reached = need_memory(malloc(scope->count));
    const struct object *added = scope_object_at(scope, address);
    for (size_t i = least; added && i < scope->count; i++) {
        search_from(scope, i, is_reached);
        if (is_reached[added - scope->objects])
            return i;
    }
    return least;
}

/* An installation of conda may make libgomp.so.1 a link to LLVM's, so that the two are one. */
static const struct object *unmask(const struct scope *scope, size_t first_new)
{
    char path[PATH_MAX];
    struct file_identity displaced, other;
    for (size_t i = 0; i < scope->count; i++) {
        const struct object *object = &scope->objects[i];
        /* NOLINTBEGIN(clang-analyzer-core.NullDereference): a scope with objects has their array.
         */
        if (object_find(object, LLVM_SYMBOL, NULL) &&
            scope_find_displaced(scope, first_new, path) && file_identity_of(path, &displaced) &&
            file_identity_of(object->path, &other) && memcmp(&displaced, &other, sizeof other) == 0)
            return object;
        /* NOLINTEND(clang-analyzer-core.NullDereference) */
    }
    return scope->own;
}

/*
 * The loader looks in the program, in the preloaded libraries, in what the program needs, in what
 * has been loaded with RTLD_GLOBAL, and last in what came with the object itself.
 */
const struct object *scope_native_runtime(const struct scope *scope, size_t first_new)
{
    CLEANUP(freep) bool *is_reached = need_memory(malloc(scope->count));
    const struct object *runtime = search_from(scope, 0, is_reached);
    const struct object *global = scope_object_at(scope, dlsym(RTLD_NEXT, RUNTIME_SYMBOL));
    dlerror(); /* The program must not find this search's error. */
    const bool is_preloaded = global && !first_new && !is_reached[global - scope->objects];
    if (!runtime || (is_preloaded && runtime != scope->objects))
        runtime = global;
    if (!runtime && first_new)
        runtime = search_from(scope, first_new, is_reached);
    return runtime && runtime == scope->own ? unmask(scope, first_new) : runtime;
}

static bool needs_libgomp(const struct object *object)
{
    size_t position = 0;
    for (const char *name; (name = object_next_needed(object, &position));)
        if (strcmp(name, LIBGOMP) == 0)
            return true;
    return false;
}

static bool is_other_file(const struct scope *scope, const char *path)
{
    struct file_identity own, other;
    return file_identity_of(path, &other) &&
           !(file_identity_of(scope->own->path, &own) && memcmp(&own, &other, sizeof own) == 0);
}

bool scope_find_displaced(const struct scope *scope, size_t first_new, char out[static PATH_MAX])
{
    for (size_t i = first_new; i < scope->count; i++) {
        Dl_info info;
        void *handle;
        if (needs_libgomp(&scope->objects[i]) &&
            dladdr1(scope->objects[i].dynamic, &info, &handle, RTLD_DL_LINKMAP) &&
            library_search_as(handle, LIBGOMP, out) && is_other_file(scope, out))
            return true;
    }
    return library_search_cache(LIBGOMP, out) && is_other_file(scope, out);
}
