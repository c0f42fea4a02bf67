/*
 * Telling whether a client's modules hold state, which a re-execution of the daemon would lose.
 * They are taken to hold state if their writable memory has changed since their constructors ran,
 * or if the constructors stored a pointer, since the memory behind it is not compared. Thread-local
 * variables do not count, because any callback may be the first on a new thread.
 */
#pragma once

#include "common/loader/loader.h"

/* A zeroed record means no state. The thread that loads a module writes it; any thread may read. */
struct module_state {
    _Atomic(struct snapshot *) snapshots;
    struct snapshot *to_free; /* See module_state_forget(). */
    /* Whether the snapshots cannot tell, so that the modules are assumed to hold state. */
    _Atomic bool is_assumed;
};

/* Call these before and after loader_construct(). */
void module_state_note_loaded(struct module_state *state, const struct loaded_object *module);
void module_state_note_constructed(struct module_state *state);

/* Whether the modules may hold state. They must still be loaded. */
bool module_state_exists(struct module_state *state);

/*
 * Moves the snapshots of the objects from loader_remove() to `forgotten`. A reader may still be at
 * one, so only the thread that calls module_state_exists() may then deinit that.
 */
void module_state_forget(struct module_state *state, const struct loaded_object *removed,
                         struct module_state *forgotten);

void module_state_deinit(struct module_state *state);
