/*
 * A loader holds the private copies that one client has loaded into this process: its modules, and
 * their own libraries. Modules of one client that need the same library share a copy of it, as they
 * would in a program.
 *
 * The loader runs the copies' constructors itself. dlopen() would run them under the dynamic
 * loader's lock, which every other load needs.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/descriptor.h"
#include "common/base/list.h"
#include "common/base/lock.h"
#include "common/loader/bundle.h"
#include "common/loader/library_search.h"
#include "common/loader/relink.h"

/* Where an object's constructors or destructors are, relative to its base. */
struct hooks {
    uint64_t function, array, array_size;
};

/* One loaded copy of a module, a library or a plugin. */
struct loaded_object {
    /* The fields of this group are constant once the object is in the loader's list. */
    struct loader *loader;
    char *path;   /* The path that the copy was loaded by. */
    char *name;   /* The name by which other objects need it. */
    char *origin; /* The path of the original file, or NULL. */
    void *handle;
    uintptr_t base, end;
    uintptr_t data_start, data_end; /* Its writable memory. */
    uint64_t tls_size;
    uint32_t traits;
    struct file_identity identity;
    char *needed_paths; /* The paths of the libraries that it needs, each followed by a colon. */
    struct hooks constructors, destructors;

    /* These change under the loader's lock. */
    _Atomic(struct loaded_object *) older;
    bool starts_a_bundle; /* It is the oldest of the objects that one loader_add() added. */
    bool is_wanted;       /* It is a module or a plugin that nobody has asked to remove. */
    bool is_used;         /* Only loader_remove() uses this. */
    struct loaded_object *next_removed;

    struct kept_fd copy; /* See copy_file.h. */
    /* Set by loader_construct(), just before the object's constructors run. */
    _Atomic bool is_constructed;
    /* Only loader_destruct() uses this. */
    bool is_destructed;
    /* How many calls of dlopen() for it have had no dlclose() yet. Any thread may change it. */
    _Atomic int open_count;
};

/* A zeroed loader is empty. */
struct loader {
    /*
     * The list of objects, in which each comes before those that it needs. It changes
     * under `lock`, and any thread may walk it without the lock.
     */
    _Atomic(struct loaded_object *) newest;
    struct loaded_object *closed; /* Those that were removed. Only one thread at a time removes. */
    /* The owner sets the next three fields before the first load. */
    bool is_on_trial; /* Whether the process only tries a module, so that nobody needs its symbols.
                       */
    const struct redirect *redirects;
    /*
     * Whether the loader is in a client's process. If so, it reuses the libraries that the program
     * has loaded, and leaves destructors to dlclose() and exit().
     */
    bool is_in_client;
    /* Whether a copy has loaded a plugin. Set under `lock`, and read by any thread. */
    _Atomic bool has_plugins;
    /* Whether it uses a shared library that takes locks. Set under `lock`; read by any thread. */
    _Atomic bool shares_locks;

    /*
     * The first loader_add() links the loader into the list of all loaders, and sets up `lock`.
     * That list's own lock guards `is_listed` and `link`.
     */
    bool is_listed;
    struct list link;
    pthread_mutex_t lock;
};

/*
 * Maps and relocates a complete bundle, but runs none of the copies' constructors. Sets *out to the
 * module's object. Fails with -ENOEXEC if the bundle cannot be loaded, or with -ESTALE as
 * shared_libraries_load() does.
 */
int loader_add(struct loader *loader, const Wsd__Bundle *bundle, struct loaded_object **out,
               struct error *error);

/*
 * Calls loader_add() for a bundle that this process has gathered. If a library cannot be loaded in
 * place, it turns the bundle's files into copies and tries again.
 */
int loader_add_own(struct loader *loader, Wsd__Bundle *bundle, struct loaded_object **out,
                   struct error *error);

/*
 * Runs the constructors of the module and of the libraries that were added with it, in the default
 * floating-point modes.
 */
void loader_construct(struct loaded_object *module);

/*
 * Takes the recursive lock that keeps other threads from adding to the loader, which must have a
 * module already. Returns false after 10 s, since the holder may have crashed in a plugin's
 * constructor.
 */
bool loader_lock(struct loader *loader);
void loader_unlock(struct loader *loader);

/*
 * Runs the destructors of all of the loader's objects. The loader must not have `is_in_client` set.
 */
void loader_destruct(struct loader *loader);

/*
 * Takes a module out of its loader, with the libraries that nothing else needs, and returns those
 * objects as a list. The list is empty if another object needs the module. Pass it to the next two
 * functions in turn, or only to the last if the loader has `is_in_client` set.
 */
struct loaded_object *loader_remove(struct loaded_object *module);
void loader_destruct_removed(const struct loaded_object *removed);
void loader_close_removed(struct loaded_object *removed);

bool loader_removed_contain(const struct loaded_object *removed, uintptr_t address);

/* Empties the loader. With `keeps_code`, the objects stay mapped until the process ends. */
void loader_deinit(struct loader *loader, bool keeps_code);

/* These two find the loader's object that has the address. Both are safe in a signal handler. */
struct loaded_object *loader_find(const struct loader *loader, uintptr_t address);
bool loader_contains(const struct loader *loader, uintptr_t address);

/* Returns the union of the traits of the loader's objects. */
uint32_t loader_traits(const struct loader *loader);

/* Searches every loader for the object that contains the address. Returns NULL if none does. */
struct loaded_object *loaders_find(uintptr_t address);

/*
 * These two are fork handlers. A child cannot use the dynamic loader if it was forked during a
 * load, so loaders_before_fork() waits for the loads that are under way. It gives up after 10 s,
 * since they may be waiting for the thread that forks.
 */
void loaders_before_fork(void);
void loaders_after_fork(bool is_child);
