#include "libclient/local/serial.h"

#include "common/base/fp_mode.h"
#include "common/loader/traits.h"

static bool is_cancelled(const ws_task *task)
{
    return !serial_goes_on((const struct serial *)(const void *)task);
}

static void fork_now(ws_task *task, ws_child *child, int (*fn)(ws_task *, void *), void *arg)
{
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_get();
    child->reserved_[0] = (uint64_t)fn(task, arg);
}

static int join(ws_task *task, ws_child *child)
{
    (void)task;
    return (int)child->reserved_[0];
}

static int loop(ws_task *task, int64_t begin, int64_t end, int64_t min_grain,
                int (*fn)(ws_task *, int64_t, int64_t, void *), void *arg)
{
    (void)min_grain;
    if (end <= begin)
        return 0;
    CLEANUP(fp_mode_restore) const struct fp_mode mode = fp_mode_get();
    return is_cancelled(task) ? ECANCELED : fn(task, begin, end, arg);
}

/* The thread is the program's own to block. */
static void set_blocking(ws_task *task, bool blocking)
{
    (void)task, (void)blocking;
}

void serial_init(struct serial *serial, struct work *work)
{
    static const struct ws_runtime_ runtime = {
        .struct_size = sizeof runtime,
        .cancelled = is_cancelled,
        .next = frame_next,
        .emit = frame_emit,
        .fork = fork_now,
        .join = join,
        .loop = loop,
        .spawn = frame_spawn,
        .blocking = set_blocking,
        .slot = frame_slot,
        .scratch = frame_scratch,
    };
    /* With no stock, ws_join2() calls the runtime, which sees to the floating-point modes. */
    static const uint32_t always = 1, never = 0;
    frame_init(&serial->frame, work, &runtime);
    serial->frame.task.stocked = work->routine->traits & TRAIT_SETS_FP_MODE ? &never : &always;
    serial->stop = NULL;
    serial->deadline_ns = NO_DEADLINE;
}

static int run_follow_ups(struct serial *serial, int value)
{
    struct frame *frame = &serial->frame;
    void *accumulator = frame->task.result;
    frame->task.result = frame->work->view.result;
    while (!value && frame->follow_ups.count && serial_goes_on(serial)) {
        value = follow_up_run(spawn_queue_take(&frame->follow_ups, 1).first, &frame->spent,
                              &frame->task);
        fp_mode_reset();
    }
    frame->task.result = accumulator;
    spawn_queue_clear(&frame->follow_ups);
    return value;
}

void serial_returned(struct serial *serial, int value)
{
    struct frame *frame = &serial->frame;
    fp_mode_reset();
    if (frame->follow_ups.count)
        value = run_follow_ups(serial, value);
    /* If the pool's part failed first, this value may only be an answer to ws_cancelled(). */
    if (value && !serial_is_stopped(serial))
        work_fail_with_value(frame->work, value);
}
