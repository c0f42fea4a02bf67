/* Putting in words where a thread was when it stopped for good. It is for the control thread. */
#pragma once

#include "common/loader/loader.h"
#include "daemon/faults/fault.h"

/* The hint for a crash whose address is in the client's memory, which only the client can tell. */
#define POINTER_HINT                                                                               \
    "if that address is the program's own, it means nothing in the pool: pass the data in a "      \
    "range, or use ws_resolve_local()"

/*
 * Writes the calls that were under way, the innermost first, as in ", in inner+0x1c < outer+0x8".
 * It shows the functions in `code`, and those that they called directly. It may write nothing.
 */
void backtrace_describe(const struct guard *guard, const struct loader *code, struct error *out);
