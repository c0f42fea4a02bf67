/*
 * The client behind ws_loop() and its like, which take no handle. The whole process shares it, and
 * it lasts until the process ends. Its borrower's monitor connects it, so no call waits for a
 * daemon.
 */
#pragma once

#include "libclient/borrow/borrowed_host.h"
#include "libclient/handle/handle.h"

/* Sets *out to the client. It fails only for lack of memory, or a bad environment variable. */
int process_client_get(ws_client **out);

/* Checks the options, which may be NULL, and copies them to *out. */
int options_read(const ws_options *options, ws_options *out);

/* Whether the options ask for anything that only a job of its own can give. */
static inline bool options_need_own_job(const ws_options *options)
{
    return options->priority || options->max_workers || options->flags;
}

/* Returns the status for a closure's return value, and sets ws_last_error() unless it is 0. */
int closure_status(int value);
