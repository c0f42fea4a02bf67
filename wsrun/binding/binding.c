/*
 * This library is preloaded, so the dynamic loader binds every OpenMP import to it. That is right
 * only where the import would have gone to a libgomp, and this runtime has all that is needed. So
 * each time that objects are loaded, and before their constructors run, this file looks at their
 * imports. It points those that belong elsewhere at the runtime that they would have had.
 */
#include <dlfcn.h>

#include "wsrun/adopt/adopt.h"
#include "wsrun/binding/unserved.h"
#include "wsrun/members/pool.h"
#include "wsrun/objects/scope.h"
#include "wsrun/openmp/allocator.h"
#include "wsrun/openmp/teams/entry.h"
#include "wsrun/openmp/teams/team.h"

#define MOST_ABANDONED 16

/* Only the thread that is loading objects uses these, and the loader lets in one at a time. */
static unsigned long long seen_loads, seen_unloads;
static bool is_binding, has_replaced;
/* The copies of libgomp whose users have been left to them, by the names that those users need. */
static struct {
    char *name;
    const void *address;
} abandoned[MOST_ABANDONED];
static size_t abandoned_count;

static bool starts_with(const char *text, const char *start)
{
    return text[0] == start[0] && strncmp(text, start, strlen(start)) == 0;
}

static bool is_entry(const char *name)
{
    return starts_with(name, "omp_") || starts_with(name, "GOMP_") || starts_with(name, "GOACC_") ||
           starts_with(name, "acc_");
}

/* Imports with another runtime's version, such as those that clang makes, never come here. */
static bool is_libgomps(const struct scope *scope, const struct import *import)
{
    return import->library
               ? strstr(import->version, "OMP_") || strstr(import->version, "OACC_")
               : object_find(scope->own, import->name, NULL) || starts_with(import->name, "GO");
}

static void rebind(const struct object *object, const struct import *import, void *address)
{
    const int r = object_rebind(object, import, address);
    if (r < 0)
        report_fatal("cannot bind %s in %s to its own runtime: %s; run the program without wsrun",
                     import->name, object->path, strerror(-r));
}

/* An import that is still in the object itself has yet to be bound, at its first call. */
static bool is_ours_or_unbound(const struct scope *scope, const struct object *object,
                               const struct import *import)
{
    return object_contains(scope->own, *import->place) || object_contains(object, *import->place);
}

static void bind_to(const struct scope *scope, const struct object *object,
                    const struct object *runtime)
{
    struct import import;
    for (size_t position = 0; object_next_import(object, is_entry, &position, &import);) {
        void *address = object_find(runtime, import.name, import.version);
        if (address && is_libgomps(scope, &import) && is_ours_or_unbound(scope, object, &import))
            rebind(object, &import, address);
    }
}

static void bind_all_to(const struct scope *scope, size_t first, const struct object *runtime)
{
    for (size_t i = first; i < scope->count; i++) {
        const struct object *object = &scope->objects[i];
        const bool is_runtime = object_is_runtime(object);
        if (object != scope->own)
            bind_to(scope, object, is_runtime && !object_is_libgomp(object) ? object : runtime);
    }
}

/*
 * Returns a function that only shares its name with one of libgomp's, such as a program's own
 * acc_init(); or NULL. The new objects are searched first.
 */
static void *find_namesake(const struct scope *scope, size_t first_new, const struct import *import)
{
    void *address = NULL;
    for (size_t i = 0; i < scope->count && !address && !import->library; i++) {
        const struct object *object = &scope->objects[(first_new + i) % scope->count];
        address = object_is_runtime(object) ? NULL : object_find(object, import->name, NULL);
    }
    return address;
}

/* What the new objects ask of a libgomp. */
struct needs {
    bool has_any, requires_any;
    const char *unserved; /* An entry that this runtime lacks, or NULL. */
    const char *library;  /* Where that entry should come from, or NULL. */
};

/* It binds the imports that are meant for namesakes, which need no runtime. */
static struct needs find_needs(const struct scope *scope, size_t first_new)
{
    struct needs needs = { 0 };
    for (size_t i = first_new; i < scope->count; i++) {
        struct import import;
        for (size_t position = 0;
             object_next_import(&scope->objects[i], is_entry, &position, &import);) {
            if (!is_libgomps(scope, &import) || object_is_libgomp(&scope->objects[i]))
                continue;
            void *namesake = find_namesake(scope, first_new, &import);
            if (namesake) {
                if (is_ours_or_unbound(scope, &scope->objects[i], &import))
                    rebind(&scope->objects[i], &import, namesake);
                continue;
            }
            needs.has_any = true;
            needs.requires_any |= import.is_required;
            const void *own = object_find(scope->own, import.name, import.version);
            if (!needs.unserved && import.is_required &&
                (!own || own == (const void *)unserved_entry))
                needs = (struct needs){ true, true, import.name, import.library };
        }
    }
    return needs;
}

static const struct object *find_abandoned(const struct scope *scope, const char *name)
{
    for (size_t i = 0; i < abandoned_count; i++)
        for (size_t k = 0; k < scope->count && strcmp(abandoned[i].name, name) == 0; k++)
            if (object_contains(&scope->objects[k], abandoned[i].address))
                return &scope->objects[k];
    return NULL;
}

/* Loads the libgomp.so.1 that this library has displaced, and reads the scope again. */
static const void *load_displaced(struct scope *scope, size_t first_new, const char *cause)
{
    char path[PATH_MAX];
    if (!scope_find_displaced(scope, first_new, path))
        report_fatal("it needs GCC's own libgomp.so.1 for %s, and there is none", cause);
    void *handle = dlopen(path, RTLD_LAZY);
    if (!handle)
        report_fatal("it needs GCC's own runtime for %s: %s", cause, dlerror());
    scope_deinit(scope);
    scope_init(scope);
    return dlsym(handle, "omp_get_thread_num");
}

/* Objects that were loaded earlier may run in the same teams, so they have to move too. */
static void move_earlier(const struct scope *scope, size_t first_new, const char *name,
                         const struct object *runtime, const char *cause)
{
    for (size_t i = 0; i < first_new; i++) {
        size_t position = 0;
        for (const char *needed; (needed = object_next_needed(&scope->objects[i], &position));) {
            if (strcmp(needed, name) != 0)
                continue;
            if (pool_has_region() || allocator_has_been_used())
                report_fatal("a library needs GCC's own runtime for %s, but wsd's is in use; run "
                             "the program without wsrun",
                             cause);
            bind_to(scope, &scope->objects[i], runtime);
        }
    }
    void (*set_num_threads)(int) = object_find(runtime, "omp_set_num_threads", NULL);
    if (current_task && set_num_threads)
        set_num_threads((int)current_task->controls.num_threads);
}

/* Leaves the users of the libgomp with that name to it. */
static void abandon(struct scope *scope, size_t first_new, const char *name, const char *cause)
{
    const struct object *named = scope_find(scope, name);
    if (abandoned_count == MOST_ABANDONED)
        report_fatal("over %d copies of libgomp are needed; run it without wsrun", MOST_ABANDONED);
    abandoned[abandoned_count].name = need_memory(strdup(name));
    abandoned[abandoned_count++].address =
        named && named != scope->own ? named->dynamic : load_displaced(scope, first_new, cause);
    const struct object *runtime = find_abandoned(scope, name);
    if (!runtime)
        report_fatal("it needs GCC's own runtime for %s, but %s is not one", cause, name);
    report_verbose("it uses %s, so it runs on %s, outside the pool", cause, runtime->path);
    bind_all_to(scope, first_new, runtime);
    bind_to(scope, runtime, runtime);
    move_earlier(scope, first_new, name, runtime, cause);
}

static bool sets_affinity(const char *name)
{
    return strcmp(name, "pthread_setaffinity_np") == 0;
}

static int keep_affinity(void)
{
    return 0;
}

/* A renamed libgomp is never used, but its constructor would pin the thread for OMP_PROC_BIND. */
static void disarm_copies(const struct scope *scope, size_t first_new)
{
    for (size_t i = first_new; i < scope->count; i++) {
        const struct object *object = &scope->objects[i];
        struct import import;
        for (size_t position = 0; object != scope->own && object_is_libgomp(object) &&
                                  object_next_import(object, sets_affinity, &position, &import);)
            rebind(object, &import, keep_affinity);
    }
}

/* These sanitizers would misjudge this library's memory, unless it was built with them. */
static const char *find_sanitizer(const struct scope *scope)
{
    for (size_t i = 0; i < scope->count && SANITIZER_NEEDS_HELP; i++)
        if (object_find(&scope->objects[i], "__tsan_init", NULL))
            return "ThreadSanitizer";
    return object_find(scope->objects, "__msan_init", NULL) ? "MemorySanitizer" : NULL;
}

static void bind_new_objects(struct scope *scope, size_t first_new)
{
    const struct needs needs = find_needs(scope, first_new);
    bool has_runtime = false;
    for (size_t i = first_new; i < scope->count; i++)
        has_runtime |= &scope->objects[i] != scope->own && object_is_runtime(&scope->objects[i]);
    const struct object *native =
        needs.has_any || has_runtime ? scope_native_runtime(scope, first_new) : NULL;
    if (native && !object_is_libgomp(native)) {
        bind_all_to(scope, first_new, native);
        return;
    }
    const char *name = needs.library ? needs.library : object_name(native ? native : scope->own);
    const char *cause = needs.unserved || !needs.has_any ? needs.unserved : find_sanitizer(scope);
    const struct object *real = find_abandoned(scope, name);
    if (real) {
        bind_all_to(scope, first_new, real);
    } else if (cause) {
        abandon(scope, first_new, name, cause);
    } else {
        disarm_copies(scope, first_new);
        /* A script may set the variables just before it loads its first user of OpenMP. */
        if (needs.requires_any)
            settings_get();
        if (needs.requires_any && !has_replaced) {
            has_replaced = true;
            report_verbose("it found GCC's OpenMP, and runs its teams on wsd's own runtime");
        }
    }
}

/* `address` is in one of the objects that have just been loaded, if any have. */
static void bind_if_loaded(const void *address)
{
    if (is_binding || scope_count_loads() == seen_loads)
        return;
    KEEP_ERRNO;
    is_binding = true;
    CLEANUP(scope_deinit) struct scope scope;
    scope_init(&scope);
    size_t first_new = scope.count - (size_t)MIN(scope.loads - seen_loads, scope.count);
    if (scope.unloads != seen_unloads)
        first_new = scope_find_root(&scope, first_new, address);
    bind_new_objects(&scope, first_new);
    adopt_new_objects(&scope, first_new, find_sanitizer(&scope));
    seen_loads = scope.loads;
    seen_unloads = scope.unloads;
    is_binding = false;
}

/*
 * The C library's start-up code for each object calls this function, if anything defines it, just
 * before the object's constructors. It is meant for profilers. Unlike a wrapper for dlopen(), it
 * leaves alone how libraries are found.
 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): it is the C library's name. */
ENTRY void __gmon_start__(void)
{
    bind_if_loaded(__builtin_return_address(0));
}

/* A program that is built for profiling has that function itself. */
__attribute__((constructor)) static void bind_at_start(void)
{
    bind_if_loaded(NULL);
}

/* AddressSanitizer refuses to start behind a preloaded library, unless it is told not to mind. */
#ifndef __SANITIZE_ADDRESS__
/* NOLINTNEXTLINE(bugprone-reserved-identifier): it is the sanitizer's name. */
ENTRY const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
#endif
