/*
 * Telling whether a stopped or suspended thread was in a call to a library that clients share and
 * that takes locks. There is no way to know whether the thread holds such a lock, and if it does,
 * all of the library's users would wait for ever. `code` has the modules that the thread was
 * running.
 *
 * The stack may be too damaged to unwind, so it is searched for addresses in the library's code. A
 * stale address on the stack can give a false positive.
 */
#pragma once

#include "common/loader/loader.h"
#include "daemon/faults/fault.h"

bool library_call_is_under_way(const struct guard *guard, const struct loader *code);

/*
 * Whether a library call is under way and the thread is outside the modules' own code. A library
 * seldom holds a lock while it calls a module back.
 */
bool library_call_may_hold_lock(const struct guard *guard, const struct loader *code);
