/*
 * Whether a client's modules hold state, which a re-execution of the daemon would lose. They may if
 * their writable memory has changed since their constructors ran. They also may if the constructors
 * stored a pointer, since what that leads to is not compared. Thread-local variables do not count:
 * any callback may be the first on a new thread.
 */
#pragma once

#include "common/loader/loader.h"

/* Zeroed, it has none. One thread may add to it while others ask. */
struct module_state {
    _Atomic(struct snapshot *) snapshots;
    _Atomic bool is_assumed;
};

/* Call these before and after loader_construct(). */
void module_state_note_loaded(struct module_state *state, const struct loaded_object *module);
void module_state_note_constructed(struct module_state *state);

/* The modules must still be loaded. */
bool module_state_exists(struct module_state *state);

void module_state_deinit(struct module_state *state);
