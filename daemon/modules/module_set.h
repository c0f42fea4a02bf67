/*
 * The modules that one client has loaded in the daemon. They are that client's copies, so no two
 * clients share a module's globals. Their constructors and destructors run on guarded threads.
 *
 * When the client has gone, the set ends as a process would: its destructors run, for every
 * thread's data too, and its threads are stopped. Then it is unloaded. A set that cannot be
 * unloaded safely is kept and counted as residue, which the daemon sheds when it executes itself
 * again.
 */
#pragma once

#include "daemon/modules/module_locale.h"
#include "daemon/modules/module_state.h"
#include "daemon/modules/module_threads.h"
#include "daemon/modules/residue.h"
#include "proto/module/entries.h"

#define MODULE_NAME_SIZE 201

struct loaded_module {
    struct module_env env;
    struct module_set *set;
    struct loaded_module *older;
    const struct loaded_object *object;
    char name[MODULE_NAME_SIZE];
    size_t size;
    struct module entries;
    struct chosen_locale *locales;

    /* These are the control thread's. */
    bool is_installed;
    bool is_published; /* The client has been given its callbacks. */
};

struct module_set {
    _Atomic(struct loaded_module *) newest; /* Any thread may walk the list. */
    struct loader loader;
    struct module_state state;
    struct thread_group threads;

    pthread_mutex_t lock; /* Held for the whole of a load, and of closing. */
    uint64_t mappings;
    bool is_broken; /* A constructor has not run to its end, and may still be running. */
    bool is_closed, is_kept;
};

/* `redirects` are for the modules' imports. Returns NULL if out of memory. */
struct module_set *module_set_new(const struct redirect *redirects);

/* For a set that is closed or empty. One that is kept stays allocated. Accepts NULL. */
void module_set_free(struct module_set *set);

/*
 * Tries a complete bundle in a child process, and loads it. It blocks meanwhile. It fails as
 * loader_add() does, or with -EDQUOT, or with -ENOSPC if the static TLS is used up.
 */
int module_set_load(struct module_set *set, const Wsd__Bundle *bundle,
                    const char name[static MODULE_NAME_SIZE], struct loaded_module **out,
                    struct error *error);

/*
 * Ends the set, which blocks. No callback of it may be running. If it `has_lost_a_thread`, that
 * may hold the modules' locks, so the set is kept and its destructors are not run. Returns what is
 * left, and says in `trouble` what went wrong, or else leaves that empty.
 */
struct residue module_set_close(struct module_set *set, bool has_lost_a_thread,
                                struct error *trouble);

/* Whether any of its code may be running, or may start to, though none of its callbacks is. */
bool module_set_may_outlast_jobs(struct module_set *set);

/* Whether a re-execution of the daemon would lose anything. The set must not be closed. */
bool module_set_has_state(struct module_set *set);

static inline struct loaded_module *loaded_module_of(const struct module_env *env)
{
    return (struct loaded_module *)env;
}
