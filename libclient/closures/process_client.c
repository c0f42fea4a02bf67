#include "libclient/closures/process_client.h"

#include <inttypes.h>
#include <string.h>

#include "libclient/connect/connect.h"

#define MAX_STRUCT_SIZE 4096

static _Atomic(ws_client *) process_client;

/* Threads that race here each make a client, with no connection or thread yet. One is kept. */
static __attribute__((noinline)) int make_client(ws_client **out)
{
    const int r = client_new_detached(NULL, out, thread_error());
    ws_client *other = NULL;
    sanitizer_release(&process_client);
    if (r == 0 && !atomic_compare_exchange_strong(&process_client, &other, *out)) {
        ws_disconnect(*out);
        *out = other;
    }
    return r;
}

int process_client_get(ws_client **out)
{
    const int r = (*out = atomic_load(&process_client)) ? 0 : make_client(out);
    sanitizer_acquire(&process_client);
    return r;
}

int options_read(const ws_options *options, ws_options *out)
{
    *out = (ws_options){ 0 };
    if (!options)
        return 0;
    ws_options room;
    options = widen_struct(options, &room, sizeof room);
    if (options->struct_size < sizeof *options || options->struct_size > MAX_STRUCT_SIZE)
        return fail(thread_error(), -EINVAL, "the options were not made with WS_OPTIONS()");
    if (sets_unknown_fields(options, sizeof *options, options->struct_size))
        return fail(thread_error(), -EINVAL,
                    "the options set fields that libwsclient " PACKAGE_VERSION
                    " lacks; upgrade the library");
    if (options->flags & ~(uint64_t)(WS_DETERMINISTIC | WS_KEEP_PRIORITY))
        return fail(thread_error(), -EINVAL, "the options have unknown flags: %#" PRIx64,
                    options->flags);
    *out = *options;
    return job_check_priority_and_grain(rank_of(options->priority), options->min_grain,
                                        thread_error());
}

int closure_status(int value)
{
    if (value < 0)
        return fail(thread_error(), -EREMOTEIO,
                    "a callback returned %d; report a failure with a positive value", value);
    return value ? fail(thread_error(), value, "a callback returned %d", value) : 0;
}
