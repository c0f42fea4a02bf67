/*
 * A module's code in the program's own process, for a caller that helps and for WSD_MODE=inline. A
 * chunk must give the same result here as in the pool, so it runs in the pool's floating-point
 * modes and locale, and a module that could tell the two apart in other ways is left to the pool.
 */
#pragma once

#include <locale.h>

#include "common/base/fp_mode.h"
#include "common/loader/bundle.h"
#include "common/loader/loader.h"
#include "proto/module/entries.h"

/* The part of a thread's state that differs between the program's code and a callback. */
struct thread_state {
    struct fp_mode fp_mode;
    locale_t locale; /* 0 leaves the thread's locale as it is. */
};

/*
 * These two set the thread's state, to the given one or to the one that a module's callbacks need.
 * Both return the previous state.
 */
struct thread_state thread_state_set(struct thread_state state);
struct thread_state thread_state_for_callbacks(uint32_t traits);

/* Sets the thread's state back, for use with CLEANUP(). */
void thread_state_restore(const struct thread_state *state);

/* Whether a module with these traits is worth loading for the caller to help. */
bool local_code_may_run(uint32_t traits);

/* Whether the program's global C++ locale is the classic one, which is the pool's. */
bool local_code_has_classic_locale(void);

/* Loads the bundle, which may be changed, and runs its constructors. -ENOEXEC: it won't load. */
int local_code_load(struct loader *loader, Wsd__Bundle *bundle, struct module *out,
                    struct loaded_object **out_object, struct error *error);

/* Unloads one module, unless its code may still be called. None of its callbacks may be running. */
void local_code_remove(const struct module *code, struct loaded_object *object);

/* Unloads the loader's modules, unless their traits mean that their code may still be called. */
void local_code_unload(struct loader *loader);
