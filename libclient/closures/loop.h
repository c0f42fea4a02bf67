/* The loop that the other shapes of loop are built on. */
#pragma once

#include <ws/client.h>

/*
 * Does what ws_loop_with() does, for a `body` that calls the function at `users_function`. That
 * address tells the loop's cost from that of others with the same `body`.
 */
int closure_loop(const ws_options *options, int64_t begin, int64_t end,
                 int (*body)(int64_t begin, int64_t end, void *arg), void *arg,
                 uintptr_t users_function);
