/* SPDX-License-Identifier: MIT */
/*
 * libwsclient: runs loops on the machine's shared pool of threads.
 *
 *     cc main.c $(pkg-config --cflags --libs wsclient)
 *
 * Calls that return int give 0, a callback's own positive value, or a negative errno, and then
 * ws_last_error() says what went wrong. A ws_client may be used from many threads at once. The
 * library starts no threads, handles no signals, prints nothing and never aborts. A child of fork()
 * inherits no buffers and must connect for itself: its parent's client and futures give -ECHILD.
 *
 * Structs only ever grow at the end, and zero is every field's default. C++ wants designated
 * initializers in the order declared here.
 */
#ifndef WS_CLIENT_H
#define WS_CLIENT_H

#include <ws/module.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ws_client ws_client;
typedef struct ws_future ws_future;

/* Names a callback to the client that resolved it. Never 0. */
typedef uint64_t ws_callback_id;

/* Job flag: no chunk runs on the calling thread. */
#define WS_OFFLOAD 0x1U
/* Job flag: chunks of max(min_grain, ceil(indices / (4 * workers))), in place of sizing by time. */
#define WS_FIXED_SPLIT 0x2U

/* The most bytes of arguments that one job may bring. Pass more in a range. */
#define WS_MAX_ARGS_SIZE 65536

/* A loop to run. Make one with WS_JOB. */
typedef struct ws_job {
    uint64_t struct_size WS_DEFAULT_; /* Set by WS_JOB; also the stride of an array of jobs. */
    ws_callback_id callback WS_DEFAULT_;
    int64_t begin WS_DEFAULT_; /* The indices are [begin, end): none if end <= begin. */
    int64_t end WS_DEFAULT_;
    int64_t min_grain WS_DEFAULT_;      /* No chunk is shorter, bar one at the end. */
    const ws_range *ranges WS_DEFAULT_; /* Each within one buffer or mapped file, or empty. */
    uint64_t range_count WS_DEFAULT_;
    const void *args WS_DEFAULT_; /* Copied at submission. */
    uint64_t args_size WS_DEFAULT_;
    uint64_t flags WS_DEFAULT_;
} ws_job;

#ifdef __cplusplus
#define WS_JOB(...) (ws_job{ .struct_size = sizeof(ws_job), __VA_ARGS__ })
#else
#define WS_JOB(...) ((ws_job){ .struct_size = sizeof(ws_job), __VA_ARGS__ })
#endif

/* The range of `count` items that starts at `pointer`. */
#define WS_RANGE(pointer, count) ws_range_of((pointer), (size_t)(count), sizeof *(pointer))

/* A size that overflows becomes one that no buffer holds, so that the job is refused. */
static inline ws_range ws_range_of(const void *data, size_t count, size_t item_size)
{
    const bool fits = item_size == 0 || count <= SIZE_MAX / item_size;
    const ws_range range = { (void *)(uintptr_t)data, fits ? count * item_size : SIZE_MAX, 0 };
    return range;
}

#pragma GCC visibility push(default)

/*
 * Connects to the daemon at `socket_path`. With NULL: to $WSD_SOCKET if that is set; else to the
 * user's daemon, else to the system's, else to a user's daemon that this call starts.
 *
 * -ENOENT, -ECONNREFUSED: nothing listens there. -EACCES: no permission. -ENAMETOOLONG: the path
 * is over 107 bytes. -EPROTONOSUPPORT: incompatible versions. -ETIMEDOUT: no answer in 10 s.
 * -EINVAL: an unknown $WSD_MODE.
 */
int ws_connect(const char *socket_path, ws_client **out);

/*
 * Cancels the client's jobs and frees its buffers. No other thread may be in a call with it or with
 * its futures. Those give -ECANCELED unless they had ended, and must still be freed. Accepts NULL.
 */
void ws_disconnect(ws_client *client);

/* How many workers the pool has, or a negative errno. */
int ws_worker_count(ws_client *client);

/* A buffer that jobs can use: zeroed, and aligned to 64 bytes. On failure, NULL and errno. */
void *ws_alloc(ws_client *client, size_t size);

/*
 * Maps the whole of the regular file `fd`, for callbacks that declare the range .readonly. The
 * descriptor stays the caller's, to close at any time. The file must not shrink while it is mapped.
 * An empty file gives an empty range. Unmap with ws_free(client, out->data).
 */
int ws_map_file(ws_client *client, int fd, ws_range *out);

/* Frees a buffer or unmaps a file, once the jobs that use it have ended. Ignores other pointers. */
void ws_free(ws_client *client, void *data);

/*
 * Looks up the callback `name`, loading `module` as it is at this moment. `module` is a path if it
 * has a slash, where a leading $ORIGIN is the program's folder; otherwise it names an installed
 * module.
 *
 * -ENOENT: no such module or callback. -ENOEXEC: the module won't load. -EPERM: this user may use
 * installed modules only.
 */
int ws_resolve(ws_client *client, const char *module, const char *name, ws_callback_id *out);

/*
 * Runs a loop and waits for it. Unless the job has WS_OFFLOAD, the calling thread may run chunks.
 * Once a callback returns other than 0, chunks that have not started are skipped. On return, no
 * callback of the job is still running.
 *
 * -EINVAL: a bad job, of which nothing ran. -EREMOTEIO: a callback returned a negative value.
 * -ECONNRESET: the daemon went away, and the job may have run in part.
 */
int ws_parallel_for(ws_client *client, const ws_job *job);

/*
 * Starts a loop in the pool without waiting. With `out` NULL, nobody will learn how it ended.
 * -EINVAL: a bad job. -EAGAIN: too many jobs are queued.
 */
int ws_submit(ws_client *client, const ws_job *job, ws_future **out);

/* Starts `count` loops and fills out[0..count), or fails as ws_submit() does and starts none. */
int ws_submit_batch(ws_client *client, const ws_job *jobs, size_t count, ws_future **out);

/*
 * Waits for a job, for ever if `timeout_ms` is negative, and returns its result as
 * ws_parallel_for() would. May be called again, and from many threads. Runs no callback.
 * -ETIMEDOUT, -EINTR: the job goes on.
 */
int ws_wait(ws_future *future, int timeout_ms);

/* Lets go of a future that nobody is waiting on. Its job goes on. Accepts NULL. */
void ws_future_free(ws_future *future);

/* Why this thread's last failed call failed. Valid until the thread's next call. */
const char *ws_last_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
