/* Callbacks that hog the pool, crash, or leave things as they should not. */
#include "tests/modules/unruly.h"

#include <dlfcn.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ws/module.h>

#include "common/base/util.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#define UNCHECKED __attribute__((no_sanitize("address", "undefined", "thread"), noinline))

static struct probe *probe_of(const ws_task *task)
{
    struct probe *probe = ws_task_range(task, 0).data;
    if (!probe)
        abort();
    return probe;
}

/*
 * Adds to `total` the time that it has had, as the clock sees it. On a made-up machine it sleeps,
 * so that all the workers can be at it at once.
 */
static int burn(ws_task *task, void *arg)
{
    (void)arg;
    const uint32_t running = ++probe_of(task)->running;
    if (running > probe_of(task)->most_running)
        probe_of(task)->most_running = running;
    const uint64_t start = now_ns();
    if (getenv("WSD_TEST_WIDE"))
        usleep((useconds_t)(probe_of(task)->ns / MICROSECOND));
    uint64_t ns;
    while ((ns = now_ns() - start) < probe_of(task)->ns)
        continue;
    probe_of(task)->total += (int64_t)ns;
    probe_of(task)->running--;
    return 0;
}

static int hog_loop(ws_task *task, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        burn(task, NULL);
    return 0;
}

static int hog_chunk(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    (void)arg;
    return hog_loop(task, begin, end);
}

static int hog_nested(ws_task *task)
{
    return ws_for(task, 0, probe_of(task)->count, 1, hog_chunk, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): it is a tree. */
static int branch(ws_task *task, void *arg)
{
    int depth = *(const int *)arg - 1;
    if (depth < 0 || probe_of(task)->gate)
        return burn(task, NULL);
    return ws_join2(task, branch, &depth, branch, &depth);
}

/* The hogs from here on go on until the gate opens. */
static int hog_tree(ws_task *task)
{
    return branch(task, &(int){ 50 });
}

static int enter_tree(ws_task *task, void *arg)
{
    (void)arg;
    probe_of(task)->entered++;
    return hog_tree(task);
}

/* It comes back from a wait to find another on its seat. */
static int hog_as_guest(ws_task *task)
{
    ws_child child;
    ws_fork(task, &child, enter_tree, NULL);
    ws_blocking_begin(task);
    while (!probe_of(task)->entered)
        usleep(100);
    ws_blocking_end(task);
    enter_tree(task, NULL);
    return ws_join(task, &child);
}

static int hog_in_region(ws_task *task)
{
    ws_blocking_begin(task);
    enter_tree(task, NULL);
    ws_blocking_end(task);
    return 0;
}

static int respawn(ws_task *task, void *arg)
{
    burn(task, arg);
    return probe_of(task)->gate ? 0 : -ws_spawn(task, respawn, NULL, 0);
}

static int hog_follow_ups(ws_task *task)
{
    for (int i = 0; i < 64; i++)
        ws_spawn(task, respawn, NULL, 0);
    return 0;
}

static int respawn_as(ws_task *task, void *bit)
{
    burn(task, NULL);
    probe_of(task)->slots_in_use |= *(const uint64_t *)bit;
    return probe_of(task)->gate ? 0 : -ws_spawn(task, respawn_as, bit, sizeof(uint64_t));
}

/* Each of `count` chains sets its own bit at every step. */
static int hog_chains(ws_task *task)
{
    for (uint64_t bit = 1; bit >> probe_of(task)->count == 0; bit *= 2)
        ws_spawn(task, respawn_as, &bit, sizeof bit);
    return 0;
}

static int hog_unresponsive(ws_task *task)
{
    struct probe *probe = probe_of(task);
    probe->entered++;
    while (!probe->gate)
        burn(task, NULL);
    return 0;
}

static int multiply(ws_task *task, void *arg)
{
    ws_spawn(task, multiply, arg, 0);
    ws_spawn(task, multiply, arg, 0);
    return 0;
}

static int flood(ws_task *task)
{
    return multiply(task, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): that is the misdeed. */
UNCHECKED static int overflow(const volatile char *outer)
{
    volatile char frame[4000];
    frame[0] = *outer;
    return frame[0] ? overflow(frame) + frame[0] : 0;
}

UNCHECKED static int misbehave(ws_task *task, void *arg)
{
    struct probe *probe = probe_of(task);
    volatile int zero = 0;
    probe->entered++;
    switch ((enum misdeed)probe->value) {
    case MISDEED_NONE:
        break;
    case MISDEED_WEDGE:
        flockfile(stdout);
        __attribute__((fallthrough));
    case MISDEED_SEGFAULT:
        *(volatile int *)arg = 0; /* NOLINT(clang-analyzer-core.NullDereference) */
        break;
    case MISDEED_DIVIDE:
        zero = probe->value / zero; /* NOLINT(clang-analyzer-core.DivideZero) */
        return raise(SIGFPE);       /* Where dividing does not trap. */
    case MISDEED_OVERFLOW:
        return overflow("x");
    case MISDEED_ABORT:
        abort();
    case MISDEED_EXIT:
        exit(3);
    case MISDEED_THREAD_EXIT:
        pthread_exit(NULL);
    case MISDEED_SPIN:
        for (;; now_ns()) /* ThreadSanitizer delivers a signal only at such a call. */
            probe->total++;
    case MISDEED_SLEEP:
        for (;;)
            pause();
    }
    return 0;
}

static int misbehave_in_task(ws_task *task)
{
    return misbehave(task, NULL);
}

/* In the chunk that has the index `inner`. */
static int misbehave_in_loop(ws_task *task, int64_t begin, int64_t end)
{
    hog_loop(task, begin, end);
    return begin <= probe_of(task)->inner && probe_of(task)->inner < end ? misbehave(task, NULL)
                                                                         : 0;
}

static int misbehave_in_range(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    (void)arg;
    return misbehave_in_loop(task, begin, end);
}

static int misbehave_in_fork(ws_task *task)
{
    return ws_for(task, 0, probe_of(task)->count, 1, misbehave_in_range, NULL);
}

static int follow_up(ws_task *task, void *arg)
{
    (void)arg;
    return misbehave(task, NULL);
}

static int misbehave_in_follow_up(ws_task *task)
{
    hog_follow_ups(task);
    return ws_spawn(task, follow_up, NULL, 0);
}

static int misbehave_in_each(ws_task *task)
{
    for (ws_range item; ws_next(task, &item);)
        misbehave_in_loop(task, ws_item_index(task), ws_item_index(task) + 1);
    return 0;
}

static void combine_badly(const ws_task *task, void *left, const void *right)
{
    (void)left, (void)right;
    misbehave((ws_task *)task, NULL);
}

static bool has_default_fp_mode(void)
{
    const volatile float least = FLT_MIN;
    const volatile float denormal = least / 4;
    return fegetround() == FE_TONEAREST && denormal * 4 == least;
}

/* As -ffast-math would, when it is loaded. */
__attribute__((constructor)) static void spoil_fp_mode(void)
{
    fesetround(FE_UPWARD);
#ifdef __SSE__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
}

static int leave_fp_mode(ws_task *task, int64_t begin, int64_t end)
{
    probe_of(task)->faults += !has_default_fp_mode();
    probe_of(task)->entered++;
    spoil_fp_mode();
    return hog_loop(task, begin, end);
}

static int count_library_threads(ws_task *task)
{
    const char *names[] = { "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        probe_of(task)->total += value ? strtol(value, NULL, 10) : 1000;
    }
    return 0;
}

/* Its arguments are the socket's path. */
static int call_own_daemon(ws_task *task)
{
    void *library = dlopen(TOP_BUILDDIR "/libclient/.libs/libwsclient.so", RTLD_NOW), *client;
    int (*connect)(const char *, void **) =
        library ? (int (*)(const char *, void **))dlsym(library, "ws_connect") : NULL;
    return connect ? -connect(ws_args(task), &client) : 1;
}

/* clang-format off */
#define PROBED(kind, function) { .name = #function, .kind = (function), .range_count = 1 }
WS_MODULE(
    PROBED(loop, hog_loop), PROBED(task, hog_tree), PROBED(task, hog_follow_ups),
    PROBED(task, hog_nested), PROBED(task, hog_as_guest), PROBED(task, hog_in_region),
    PROBED(task, hog_chains),
    PROBED(task, hog_unresponsive), PROBED(task, flood), PROBED(task, misbehave_in_task),
    PROBED(loop, misbehave_in_loop), PROBED(task, misbehave_in_fork),
    PROBED(task, misbehave_in_follow_up), PROBED(each, misbehave_in_each),
    PROBED(loop, leave_fp_mode), PROBED(task, count_library_threads),
    { .name = "misbehave_in_combine", .loop = hog_loop, .range_count = 1, .result_size = 8,
      .combine = combine_badly },
    { .name = "call_own_daemon", .task = call_own_daemon, .args_size = WS_ANY });
/* clang-format on */
