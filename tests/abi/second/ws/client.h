/* SPDX-License-Identifier: MIT */
/*
 * libwsclient: runs loops and tasks on the machine's shared pool of threads.
 *
 *     cc main.c $(pkg-config --cflags --libs wsclient)
 *
 * Calls that return int give 0, a callback's own positive value, or a negative errno, and then
 * ws_last_error() says what went wrong. A ws_client may be used from many threads at once. The
 * library handles no signals, prints nothing and never aborts. It starts threads only for *local*
 * callbacks, which run in this process on seats that the daemon lends. ws_loop() is the short way
 * to those, and <ws/parallel.hpp> has them for C++.
 *
 * A client outlives its daemon. After a restart, the next job waits up to 5 s for a new daemon, and
 * the client's buffers, callback ids and futures stay good. Only a job that was under way when a
 * daemon was killed, or that outlasted its drain, fails: with -ECONNRESET. None is run twice.
 *
 * In a child of fork(), a client gets a connection of its own, and keeps its callback ids and its
 * WS_INHERIT buffers. Other buffers are not there, and older futures give -ECHILD; both may be
 * freed.
 *
 * ws_job only ever grows at the end, and zero is every field's default. C++ wants designated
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
typedef struct ws_group ws_group;

/* Names a callback to the client that resolved it. Never 0. */
typedef uint64_t ws_callback_id;

/* Job flag: no chunk runs on the calling thread. */
#define WS_OFFLOAD 0x1U
/*
 * Job flag: each chunk has max(min_grain, ceil(indices / (4 * workers))) indices, instead of being
 * sized by time.
 */
#define WS_FIXED_SPLIT 0x2U

/*
 * Job flag, for loops: the chunks, and the tree in which a reduction combines them, depend on the
 * range and min_grain alone. Each chunk has max(min_grain, ceil(indices / 256)) indices, bar the
 * last. Neighbours are combined in pairs from the left, then those pairs, and so on.
 */
#define WS_DETERMINISTIC 0x4U
/* Job flag, for ws_submit(): ws_next_completed() reports the future, unless it is freed first. */
#define WS_NOTIFY 0x8U
/*
 * Job flag: the job's priority counts even if it is WS_NORMAL. Otherwise that stands for the
 * priority of the local callback that starts the job, or else for $WSD_PRIORITY.
 */
#define WS_KEEP_PRIORITY 0x10U
/*
 * Job flag, for ws_parallel_for(): the calling thread sleeps instead of running chunks. If a
 * signal's handler interrupts that sleep, as on Ctrl-C, the job is cancelled and the call gives
 * -EINTR.
 */
#define WS_INTERRUPTIBLE 0x20U

/*
 * Range flags, for ordinary memory. The job gets a shared buffer in its place, which holds a copy
 * made at submission (WS_COPY_IN) or else zeros. With WS_COPY_OUT, the buffer is copied back when
 * the job's result is written. That is too late for jobs that come after this one, so pass data to
 * those in a buffer from ws_alloc(). Ranges that wait to be copied back may not overlap.
 */
#define WS_COPY_IN  0x100U
#define WS_COPY_OUT 0x200U

/*
 * Priorities. A user's share of the pool is divided 1:4:16 among its clients' jobs of each, and
 * urgent work goes first for as long as it is within its share.
 */
#define WS_BATCH  (-1)
#define WS_NORMAL 0
#define WS_URGENT 1

/* Buffer flag: a child of fork() shares it with its parent. Each such buffer uses a descriptor. */
#define WS_INHERIT 0x1U
/* Buffer flag: ws_export_fd() can hand it to another process. Each such buffer uses a descriptor.
 */
#define WS_EXPORT 0x2U

/* A foreach's iterator returns this if it has no item yet, to have all output so far delivered. */
#define WS_FLUSH 2

/*
 * A child that fork() makes inside a local callback lacks the rest of the job, so it must exec or
 * exit. If it returns from the callback instead, it exits with this status. The exception is work
 * that the library was running as plain calls on one thread, which the child finishes.
 */
#define WS_FORKED_STATUS 125

/* The most that one job may have. Pass more data in a range. */
#define WS_MAX_ARGS_SIZE   65536
#define WS_MAX_RESULT_SIZE 4194304
#define WS_MAX_AFTER       65536

/*
 * A job to run. Its callback decides whether it is a loop, a foreach or a task. Make one with
 * WS_JOB.
 */
typedef struct ws_job {
    uint64_t struct_size WS_DEFAULT_; /* Set by WS_JOB; also the stride of an array of jobs. */
    /* May be 0 in a job that only waits for its `after`. */
    ws_callback_id callback WS_DEFAULT_;

    /* A loop's indices are [begin, end): none if end <= begin. */
    int64_t begin WS_DEFAULT_;
    int64_t end WS_DEFAULT_;
    int64_t min_grain WS_DEFAULT_;     /* No chunk is shorter, bar one at the end. */
    uint64_t max_prefetch WS_DEFAULT_; /* The most items in a batch of a foreach. */

    /* Each range is within one buffer or mapped file, or has a WS_COPY flag, or is empty. */
    const ws_range *ranges WS_DEFAULT_;
    uint64_t range_count WS_DEFAULT_;
    const void *args WS_DEFAULT_; /* Copied at submission. */
    uint64_t args_size WS_DEFAULT_;

    /*
     * Where the result goes. It is ordinary memory, written by the blocking call or by the first
     * ws_wait() that returns 0. It may be NULL if only later jobs need the result, and then a
     * result_size of 0 means the size that the callback declares.
     */
    void *result WS_DEFAULT_;
    uint64_t result_size WS_DEFAULT_;

    /*
     * Futures of this client that must end first, and may be freed once this job is submitted. If
     * any fails, this job does not run, and has the status of the first in the list that did.
     */
    ws_future *const *after WS_DEFAULT_;
    uint64_t after_count WS_DEFAULT_;

    /*
     * Gets each piece that a foreach's callbacks ws_emit(), in input order, on the calling thread.
     * The data is aligned to 8 bytes, and valid until it returns. A value other than 0 ends the
     * foreach, and is returned by it.
     */
    int (*sink)(void *state, const void *data, size_t size) WS_DEFAULT_;
    void *sink_state WS_DEFAULT_;

    int64_t priority WS_DEFAULT_;     /* WS_BATCH, WS_NORMAL or WS_URGENT. */
    uint64_t max_workers WS_DEFAULT_; /* The most callbacks that may run at once. */
    int64_t timeout_ms WS_DEFAULT_;   /* Cancel it, with -ETIME, this long after submission. */
    uint64_t flags WS_DEFAULT_;
    void *user_data WS_DEFAULT_; /* For ws_future_data(). */
} ws_job;

/* How ws_loop_with() and its like run. The fields are as in ws_job. Make one with WS_OPTIONS. */
typedef struct ws_options {
    uint64_t struct_size WS_DEFAULT_;
    int64_t min_grain WS_DEFAULT_;
    int64_t priority WS_DEFAULT_;
    uint64_t max_workers WS_DEFAULT_;
    uint64_t flags WS_DEFAULT_; /* WS_DETERMINISTIC and WS_KEEP_PRIORITY. */
} ws_options;

#ifdef __cplusplus
#define WS_JOB(...)     (ws_job{ .struct_size = sizeof(ws_job), __VA_ARGS__ })
#define WS_OPTIONS(...) (ws_options{ .struct_size = sizeof(ws_options), __VA_ARGS__ })
#else
#define WS_JOB(...)     ((ws_job){ .struct_size = sizeof(ws_job), __VA_ARGS__ })
#define WS_OPTIONS(...) ((ws_options){ .struct_size = sizeof(ws_options), __VA_ARGS__ })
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

/* A range of `count` items in ordinary memory. `flags` is WS_COPY_IN, WS_COPY_OUT or both. */
#define WS_COPY_RANGE(pointer, count, flags) ws_range_with_(WS_RANGE(pointer, count), (flags))

static inline ws_range ws_range_with_(ws_range range, uint32_t flags)
{
    range.flags = flags;
    return range;
}

#pragma GCC visibility push(default)

/*
 * Connects to the daemon at `socket_path`. With NULL: to $WSD_SOCKET if that is set; else to the
 * user's daemon, else to the system's, else to a user's daemon that this call starts.
 *
 * -ENOENT, -ECONNREFUSED: nothing listens there. -EACCES: no permission. -ENAMETOOLONG: the path
 * is over 107 bytes. -EPROTONOSUPPORT: incompatible versions. -ETIMEDOUT: no answer in 10 s.
 * -EINVAL: a bad $WSD_MODE, $WSD_REATTACH_MS, $WSD_PRIORITY or $WSD_MAX_WORKERS. -EDQUOT: the user
 * has too many connections. -EDEADLK: called from a callback, for the daemon that it runs in.
 */
int ws_connect(const char *socket_path, ws_client **out);

/*
 * Cancels the client's jobs, waits for its local callbacks to return, and frees its buffers. No
 * other thread may be in a call with the client or with its futures. The futures must still be
 * freed. They give -ECANCELED, unless they had ended and have nothing left to copy back. Accepts
 * NULL.
 */
void ws_disconnect(ws_client *client);

/* How many workers the pool has, or a negative errno. A hint: the pool may be resized. */
int ws_worker_count(ws_client *client);

/*
 * Allocates a buffer that jobs can use, zeroed and aligned to 64 bytes. On failure, returns NULL
 * and sets errno.
 */
void *ws_alloc(ws_client *client, size_t size);
void *ws_alloc_flags(ws_client *client, size_t size, uint32_t flags);

/*
 * Maps the whole of the regular file `fd`, for callbacks that declare the range .readonly. The
 * descriptor stays the caller's, to close at any time. The file must
 * not shrink while it is mapped. An empty file gives an empty range. Unmap with ws_free(client,
 * out->data).
 */
int ws_map_file(ws_client *client, int fd, ws_range *out);

/*
 * As ws_map_file(), but callbacks may write to the range, which changes the file in place. `fd` is
 * a regular file or a memfd that is open for reading and writing.
 *
 * -EACCES: it is open only for reading. -EOPNOTSUPP: the daemon is too old for this file.
 */
int ws_map_fd(ws_client *client, int fd, ws_range *out);

/*
 * Returns a new descriptor for the WS_EXPORT buffer that starts at `data`, or a negative errno. Any
 * process that is given the descriptor can use the same memory, with ws_map_fd() or mmap(). The
 * descriptor is the caller's to close, and is closed on exec.
 */
int ws_export_fd(ws_client *client, const void *data);

/* Frees a buffer or unmaps a file, once the jobs that use it have ended. Ignores other pointers. */
void ws_free(ws_client *client, void *data);

/*
 * Looks up the callback `name`, loading `module` as it is at this moment. `module` is a path if it
 * has a slash, where a leading $ORIGIN is the program's folder; otherwise it names an installed
 * module.
 *
 * -ENOENT: no such module or callback. -ENOEXEC: the module won't load. -EPERM: this user may use
 * installed modules only. -EDQUOT: the client has too many modules.
 */
int ws_resolve(ws_client *client, const char *module, const char *name, ws_callback_id *out);

/*
 * Unloads the module that `callback` is from, here and in the daemon. The ids of all its callbacks
 * are refused from then on. Resolving it again loads it afresh.
 *
 * -EBUSY: one of its jobs has not ended. -EINVAL: it is no module's callback. -EOPNOTSUPP: the
 * daemon is too old.
 */
int ws_unload(ws_client *client, ws_callback_id callback);

/*
 * Makes a callback that runs in this process, on borrowed seats. The entry is copied, and needs no
 * .name. Its jobs may be of any kind, take ranges in any memory, and come before or after jobs in
 * the daemon. They run in the floating-point modes of the thread that submitted them, and go on
 * whatever becomes of the daemon. A crash in one is the program's crash.
 *
 * -EINVAL: a bad entry. -EAGAIN: no thread could be started.
 */
int ws_resolve_local(ws_client *client, const ws_entry *entry, ws_callback_id *out);

/*
 * Runs a loop, or a task, and waits for it. The calling thread may run chunks of a loop. Once a
 * callback returns other than 0, chunks that have not started are skipped. On return, no callback
 * of the job is still running.
 *
 * -EINVAL: a bad job, of which nothing ran. -EREMOTEIO: a callback returned a negative value.
 * -ETIME: the job's timeout_ms ran out. -ECANCELED: an operator cancelled it. -EFAULT: a callback
 * crashed in the pool. -EDQUOT: the job is over one of the daemon's limits. -ECONNRESET: the daemon
 * went away. -ESTALE: it had to reset the modules' globals, and nothing ran. -EBUSY: a job that ran
 * out of time may still be using a buffer. -EINTR: see WS_INTERRUPTIBLE. A job that failed may have
 * run in part.
 */
int ws_parallel_for(ws_client *client, const ws_job *job);

/*
 * Runs an .each callback in the pool over batches of items, and returns as ws_parallel_for() does.
 * `next` is called on this thread. It returns 1 with an item of up to 1 GiB in any memory, which is
 * copied before the next call; 0 at the end; WS_FLUSH; or a negative value, which ends the foreach
 * and is returned. Return WS_FLUSH once before blocking for more input.
 */
int ws_parallel_foreach(ws_client *client, const ws_job *job,
                        int (*next)(void *state, ws_range *item), void *state);

/*
 * Starts a loop or a task in the pool, and does not wait for it. The call may wait for a daemon to
 * restart. With `out` NULL, nobody will learn how the job ended, and nothing is copied back.
 *
 * -EINVAL: a bad job. -EAGAIN: too many jobs are queued. -EDQUOT, -ECONNRESET: as for
 * ws_parallel_for().
 */
int ws_submit(ws_client *client, const ws_job *job, ws_future **out);

/*
 * Starts `count` jobs and fills out[0..count). On failure it starts none, sets those entries to
 * NULL, and returns -E2BIG or an error of ws_submit(). If the daemon fails or refuses part-way, the
 * call returns 0 and the futures have the error.
 */
int ws_submit_batch(ws_client *client, const ws_job *jobs, size_t count, ws_future **out);

/*
 * Waits for a job, for ever if `timeout_ms` is negative, and returns its status as
 * ws_parallel_for() would. May be called again, and from many threads. Runs no callback.
 * -ETIMEDOUT, -EINTR: the job goes on.
 */
int ws_wait(ws_future *future, int timeout_ms);

/*
 * Waits until one of the futures has ended, whether or not it succeeded. They must all belong to
 * one client, and NULL entries are skipped. Returns 0 and sets *index to the first that has ended,
 * for which ws_wait() then returns at once.
 *
 * -ETIMEDOUT, -EINTR: none has ended. -EINVAL: all are NULL.
 */
int ws_wait_any(ws_future *const *futures, size_t count, int timeout_ms, size_t *index);

/*
 * Tells the daemon to stop a job, but does not wait for its end. Unless it has ended or failed
 * already, its status will be -ECANCELED, and so will that of the jobs that come after it. Harmless
 * at any time.
 */
int ws_cancel(ws_future *future);

/*
 * Reports how many of a loop's indices have run. The count may lack each worker's last few
 * milliseconds of work. A task counts as one index.
 */
int ws_progress(ws_future *future, uint64_t *done, uint64_t *total);

/* The job's user_data. */
void *ws_future_data(const ws_future *future);

/* Frees a future, on which no thread may be waiting. Its job goes on. Accepts NULL. */
void ws_future_free(ws_future *future);

/*
 * A descriptor for an event loop, or a negative errno. It polls readable when ws_next_completed()
 * should be called. It is the client's until ws_disconnect(): do not read or close it.
 */
int ws_completion_fd(ws_client *client);

/*
 * Returns 1 with a WS_NOTIFY future that has ended, or 0 if there is none now. Each future is
 * reported once, in the order in which they ended. It waits for no job. Call it until it gives 0.
 */
int ws_next_completed(ws_client *client, ws_future **out);

/*
 * The calls from here to ws_group_free() run plain functions as local callbacks. They need no
 * handle: the first connects the process, and without a daemon they run on threads of the process's
 * own. They may be nested, and used from any thread. `options` may be NULL.
 *
 * A function returns 0 to go on. After any other value, those calls that have not started are
 * skipped, and the first such value is returned; or -EREMOTEIO if it was negative. No exception or
 * longjmp may leave a function. -EINVAL: a bad argument, or a bad variable as for ws_connect(), and
 * nothing ran.
 */

/* Calls `body` on chunks that cover [begin, end), and waits for them. This thread runs some. */
int ws_loop(int64_t begin, int64_t end, int (*body)(int64_t begin, int64_t end, void *arg),
            void *arg);
int ws_loop_with(const ws_options *options, int64_t begin, int64_t end,
                 int (*body)(int64_t begin, int64_t end, void *arg), void *arg);

/*
 * A loop over begin, begin + step and so on. A chunk starts at one of those, and stops short of its
 * `end`, which is lower if the step is negative.
 */
int ws_loop_step(const ws_options *options, int64_t begin, int64_t end, int64_t step,
                 int (*body)(int64_t begin, int64_t end, void *arg), void *arg);

/*
 * A loop over the cells of a rectangle. If both of a tile's sizes are 0, `body` gets rectangles of
 * any size. Otherwise it gets one tile at a time, and a size of 0 means the whole height or width.
 */
int ws_loop_2d(const ws_options *options, ws_rect area, int64_t tile_rows, int64_t tile_columns,
               int (*body)(ws_rect part, void *arg), void *arg);

/*
 * Sets *found to the lowest index of [begin, end) that matches, or to `end`. `search` returns the
 * same for one chunk. It may be called on some chunks beyond the first match.
 */
int ws_find_first(const ws_options *options, int64_t begin, int64_t end,
                  int64_t (*search)(int64_t begin, int64_t end, void *arg), void *arg,
                  int64_t *found);

/*
 * A loop that reduces to a result which may own memory. `add` adds a chunk to *partial, which is
 * the result of the indices just before it; or is NULL, and then `add` makes one. `merge` adds
 * `right` to `left`, whose indices come before, and frees `right`. *result gets the one that is
 * left, or NULL if none was made. It is the caller's to free, even if the loop has failed.
 */
int ws_reduce(const ws_options *options, int64_t begin, int64_t end,
              int (*add)(int64_t begin, int64_t end, void **partial, void *arg),
              void (*merge)(void *left, void *right, void *arg), void *arg, void **result);

/* Runs f(a) and g(b), in parallel if that would help. Both run, whatever the other returns. */
int ws_invoke(const ws_options *options, int (*f)(void *a), void *a, int (*g)(void *b), void *b);

/* Makes a group of tasks. A group from before a fork() gives -ECHILD in the child. */
int ws_group_new(const ws_options *options, ws_group **out);

/*
 * Starts function(arg) as a task of the group. Unless this call fails, `release` is called on `arg`
 * once the task has run or been skipped. It may be NULL.
 */
int ws_group_run(ws_group *group, int (*function)(void *arg), void (*release)(void *arg),
                 void *arg);

/*
 * Waits until the group has no tasks, and runs some itself. The group may then be used again.
 * -ECANCELED: it was cancelled.
 */
int ws_group_wait(ws_group *group);

/* Skips the group's tasks that have not started, until the next wait has returned. */
void ws_group_cancel(ws_group *group);

/* Frees a group that no other call is using. Its tasks go on. Accepts NULL. */
void ws_group_free(ws_group *group);

/* The task of the local callback that this thread is in, or NULL. It is for <ws/parallel.hpp>. */
extern __thread ws_task *ws_current_task_;

/* Why this thread's last failed call failed. Valid until the thread's next call. */
const char *ws_last_error(void);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
