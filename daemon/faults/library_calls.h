/*
 * Whether a thread that is stopped or suspended was in a call to a library that clients share, and
 * that takes locks. Nothing can tell whether it holds one, and all of the library's users would
 * wait for that for ever. `code` has the modules that the thread was running.
 *
 * The stack is searched for the library's addresses, since it may be too damaged to unwind. An old
 * address that is still lying there can give a needless "yes".
 */
#pragma once

#include "common/loader/loader.h"
#include "daemon/faults/fault.h"

bool library_call_is_under_way(const struct guard *guard, const struct loader *code);

/* The same, unless the library has called the module back, which it seldom does under a lock. */
bool library_call_may_hold_lock(const struct guard *guard, const struct loader *code);
