/*
 * The modules that one client has loaded in the daemon. They are that client's copies, so no two
 * clients share a module's globals. Their constructors and destructors run on guarded threads.
 *
 * When the client has gone, the set ends as a process would: its destructors run, including those
 * of thread-local data, and its threads are stopped. Then it is unloaded. A set that cannot be
 * unloaded safely is kept and counted as residue, until the daemon re-executes itself.
 */
#pragma once

#include "daemon/modules/module_locale.h"
#include "daemon/modules/module_state.h"
#include "daemon/modules/module_threads.h"
#include "daemon/modules/residue.h"
#include "proto/module/entries.h"

#define MODULE_NAME_SIZE 201

struct loaded_module {
    /* `env` comes first, for loaded_module_of(). */
    struct module_env env;
    struct module_set *set;
    struct loaded_module *older;
    struct loaded_object *object;
    char name[MODULE_NAME_SIZE];
    size_t size;
    struct module entries;
    uint64_t *callback_ids; /* The account's id for each entry. Only the control thread uses it. */
    /* Under modules_mutex(). */
    struct chosen_locale *locales;

    _Atomic bool is_removed; /* Set by module_set_remove(). */

    /* Only the control thread uses these two. */
    bool is_installed;
    bool is_published; /* The client has been given its callbacks. */
};

struct module_set {
    /* The list of modules. It is extended under `lock`, and any thread may walk it. */
    _Atomic(struct loaded_module *) newest;
    struct loader loader;
    struct module_state state;
    struct thread_group threads;

    pthread_mutex_t lock; /* Held for the whole of a load or a close. It guards the fields below. */
    uint64_t mappings;
    uint64_t removed_tls; /* The static TLS that removed objects may have used up. */
    bool is_broken; /* A constructor or destructor has not run to its end, and may still be running.
                     */
    bool is_closed, is_kept;
};

/* Makes a set whose modules' imports are bound to `redirects`. Returns NULL if out of memory. */
struct module_set *module_set_new(const struct redirect *redirects);

/* Frees a set that is closed or empty. A set that is kept stays allocated. Accepts NULL. */
void module_set_free(struct module_set *set);

/*
 * Tries a complete bundle in a child process, then loads it and runs its constructors. It blocks
 * meanwhile. It fails as loader_add() does, or with -EDQUOT if there are too many mappings, or with
 * -ENOSPC if the static TLS is used up.
 */
int module_set_load(struct module_set *set, const Wsd__Bundle *bundle,
                    const char name[static MODULE_NAME_SIZE], struct loaded_module **out,
                    struct error *error);

/*
 * Runs one module's destructors and unloads it, with the libraries that only it needs. None of its
 * callbacks may be running. It blocks meanwhile. Returns 1, or 0 if the module has to stay until
 * the set is closed, or -ENOEXEC if its destructors failed. See module_state_forget() for
 * `forgotten`.
 */
int module_set_remove(struct loaded_module *module, struct module_state *forgotten,
                      struct error *error);

/*
 * Ends the set, and blocks meanwhile. None of its callbacks may be running. With
 * `has_lost_a_thread`, the set is kept and its destructors are not run, since the lost thread may
 * hold the modules' locks. Returns what the set leaves in the daemon. `trouble` gets a message if
 * the destructors failed, and is otherwise empty.
 */
struct residue module_set_close(struct module_set *set, bool has_lost_a_thread,
                                struct error *trouble);

/* Whether the set's code may be running, or may start to, while none of its callbacks is. */
bool module_set_may_outlast_jobs(struct module_set *set);

/* Whether a re-execution of the daemon would lose anything. The set must not be closed. */
bool module_set_has_state(struct module_set *set);

static inline struct loaded_module *loaded_module_of(const struct module_env *env)
{
    return (struct loaded_module *)env;
}
