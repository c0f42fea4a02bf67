/*
 * The copies that one client has loaded into this process: its modules, and their own libraries.
 * Modules of one client that need the same library share a copy of it, as they would in a program.
 *
 * Constructors are run here and not by dlopen(), which would hold a lock meanwhile that every other
 * load needs.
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

struct loaded_object {
    /* These are constant once it is in the loader's list. */
    struct loader *loader;
    struct loaded_object *older;
    bool starts_a_bundle; /* The older objects came with other bundles. */
    char *path;           /* The copy's. */
    char *name;           /* What other objects need it by. */
    char *origin;         /* The original's path, or NULL. */
    void *handle;
    uintptr_t base, end;
    uintptr_t data_start, data_end; /* Its writable memory. */
    uint64_t tls_size;
    uint32_t traits;
    struct file_identity identity;
    char *needed_paths; /* Those of all that it needs, joined. */
    struct hooks constructors, destructors;

    struct kept_fd copy; /* Debuggers read its symbols through this. */
    _Atomic bool is_constructed;
    bool is_destructed;
    _Atomic int open_count; /* The copies' calls of dlopen() for it, less those of dlclose(). */
};

/* Zeroed, it is empty. */
struct loader {
    /* The list has each object before those that it needs. Any thread may walk it. */
    _Atomic(struct loaded_object *) newest;
    const struct redirect *redirects;
    /* It is in a client's process, whose libraries it uses, and whose exit() runs destructors. */
    bool is_guest;
    _Atomic bool has_plugins;
    _Atomic bool shares_locks; /* It uses a library that is not a copy, and that takes locks. */

    /* The first loader_add() sets these up. */
    bool is_listed;
    struct list link;
    pthread_mutex_t lock;
};

/*
 * Maps and relocates a complete bundle, but runs none of the copies' constructors. *out is the
 * module's object. -ENOEXEC: it won't load. -ESTALE: as for shared_libraries_load().
 */
int loader_add(struct loader *loader, const Wsd__Bundle *bundle, struct loaded_object **out,
               struct error *error);

/* The same for a bundle that this process has gathered. It copies the files that it cannot share.
 */
int loader_add_own(struct loader *loader, Wsd__Bundle *bundle, struct loaded_object **out,
                   struct error *error);

/* Runs the constructors of all that came with the module, in the default floating-point modes. */
void loader_construct(struct loaded_object *module);

/*
 * Keeps other threads from adding to a loader that has a module. The lock is recursive. It fails
 * after 10 s, since its holder may have crashed in a plugin's constructor.
 */
bool loader_lock(struct loader *loader);
void loader_unlock(struct loader *loader);

/* Runs every destructor. This is for a loader that is not a guest. */
void loader_destruct(struct loader *loader);

/* Empties the loader. If it `keeps_code`, the objects stay mapped while the process lives. */
void loader_deinit(struct loader *loader, bool keeps_code);

/* Whether the address is in one of its objects. Safe in a signal handler. */
bool loader_contains(const struct loader *loader, uintptr_t address);

/* The traits of all its objects together. */
uint32_t loader_traits(const struct loader *loader);

/* The object of any loader that the address is in, or NULL. */
struct loaded_object *loaders_find(uintptr_t address);

/*
 * For pthread_atfork(). A child cannot use the dynamic loader if it was forked during a load, so
 * the first waits for those under way. It gives up after 10 s, since they may be waiting for it.
 */
void loaders_before_fork(void);
void loaders_after_fork(bool is_child);
