/* Callbacks for the tests of reductions, forks, follow-ups, graphs and foreach. */
#include "tests/modules/model.h"

#include <pthread.h>
#include <string.h>
#include <ws/module.h>

#include "common/base/util.h"

static struct probe *probe_of(const ws_task *task)
{
    return ws_task_range(task, 0).data;
}

static void raise_to(_Atomic uint32_t *most, uint32_t value)
{
    for (uint32_t seen = *most; seen < value && !atomic_compare_exchange_weak(most, &seen, value);)
        continue;
}

static void spin(uint64_t ns)
{
    for (const uint64_t start = now_ns(); now_ns() - start < ns;)
        continue;
}

static void destroy_scratch(void *scratch)
{
    (*(struct probe **)scratch)->scratches_destroyed++;
}

/* A leaf of any kind of work: counts itself, and checks that its slot is its own. */
static int leaf(ws_task *task, void *arg)
{
    (void)arg;
    struct probe *probe = probe_of(task),
                 **scratch = ws_scratch(task, sizeof(void *), destroy_scratch);
    probe->scratches_made += !*scratch;
    *scratch = probe;
    const uint32_t slot = ws_slot(task);
    const uint64_t bit = slot < 64 ? UINT64_C(1) << slot : 0;
    raise_to(&probe->highest_slot, slot);
    raise_to(&probe->most_running, ++probe->running);
    probe->faults += (atomic_fetch_or(&probe->slots_in_use, bit) & bit) != 0;
    spin(probe->ns);
    probe->slots_in_use &= ~bit;
    probe->running--;
    probe->total++;
    return 0;
}

static int leaves_for(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    for (int64_t i = begin; i < end; i++)
        leaf(task, arg);
    return probe_of(task)->value;
}

static int leaves(ws_task *task, int64_t begin, int64_t end)
{
    return leaves_for(task, begin, end, NULL);
}

static int leaves_each(ws_task *task)
{
    for (ws_range item; ws_next(task, &item);)
        leaf(task, NULL);
    return probe_of(task)->value;
}

/* `count` leaves each of a loop, of forks and of follow-ups. Joins oldest first if `inner`. */
static int leaves_nested(ws_task *task)
{
    const struct probe *probe = probe_of(task);
    ws_child *children = calloc((size_t)probe->count, sizeof *children);
    for (int64_t i = 0; i < probe->count; i++) {
        ws_spawn(task, leaf, NULL, 0);
        ws_fork(task, &children[i], leaf, NULL);
    }
    const int value = ws_for(task, -probe->count, 0, 0, leaves_for, NULL);
    for (int64_t i = 0; i < probe->count; i++)
        ws_join(task, &children[probe->inner ? i : probe->count - 1 - i]);
    free(children);
    return value;
}

static int count_for(ws_task *task, int64_t begin, int64_t end, void *arg)
{
    (void)arg;
    spin(probe_of(task)->ns);
    probe_of(task)->total += end - begin;
    return 0;
}

static int locked_outer(ws_task *task, int64_t begin, int64_t end)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    for (int64_t i = begin; i < end; i++) {
        pthread_mutex_lock(&lock);
        ws_for(task, 0, probe_of(task)->inner, 1, count_for, NULL);
        pthread_mutex_unlock(&lock);
    }
    return 0;
}

static int bulky_outer(ws_task *task, int64_t begin, int64_t end)
{
    static _Thread_local int depth;
    char locals[200000];
    probe_of(task)->faults += depth++ != 0;
    for (int64_t i = begin; i < end; i++)
        ws_for(task, 0, probe_of(task)->inner, 1, count_for, memset(locals, 0, 64));
    depth--;
    return 0;
}

static int add_one(ws_task *task, void *arg)
{
    (void)arg;
    probe_of(task)->total++;
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): that is the test. */
static int descend(ws_task *task, void *arg)
{
    const int64_t left = *(const int64_t *)arg;
    if (!left)
        return 0;
    ws_child child;
    ws_fork(task, &child, descend, &(int64_t){ left - 1 });
    add_one(task, NULL);
    return 1 + ws_join(task, &child);
}

static int deep(ws_task *task)
{
    return descend(task, &probe_of(task)->count) != probe_of(task)->count;
}

static int wide(ws_task *task)
{
    const int64_t count = probe_of(task)->count;
    ws_child *children = calloc((size_t)count, sizeof *children);
    for (int64_t i = 0; i < count; i++)
        ws_fork(task, &children[i], add_one, NULL);
    for (int64_t i = count; i-- > 0;)
        ws_join(task, &children[i]);
    free(children);
    return 0;
}

static int wait_at_gate(ws_task *task, void *arg)
{
    (void)arg;
    struct probe *probe = probe_of(task);
    probe->entered++;
    while (!probe->gate)
        usleep(100);
    return probe->value;
}

static int gated(ws_task *task)
{
    return wait_at_gate(task, NULL);
}

/* Forks `count` children that wait at the gate, and joins once thieves have started them all. */
static int brood(ws_task *task)
{
    struct probe *probe = probe_of(task);
    ws_child children[8];
    for (int64_t i = 0; i < probe->count; i++)
        ws_fork(task, &children[i], wait_at_gate, NULL);
    while (probe->entered < probe->count)
        usleep(100);
    for (int64_t i = probe->count; i-- > 0;)
        probe->total += ws_join(task, &children[i]);
    return 0;
}

/* With a `value`, it forgets to end the region. */
static int blocked(ws_task *task, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++) {
        ws_blocking_begin(task);
        ws_blocking_begin(task);
        ws_blocking_end(task);
        if (!wait_at_gate(task, NULL))
            ws_blocking_end(task);
    }
    return 0;
}

static int until_cancelled(ws_task *task)
{
    probe_of(task)->entered++;
    while (!ws_cancelled(task))
        continue;
    ws_child child;
    ws_fork(task, &child, add_one, NULL);
    ws_join(task, &child);
    return ws_for(task, 0, 10, 1, count_for, NULL);
}

/* Hops until every message has made `inner` hops, which needs all of them to get their turns. */
static int hop(ws_task *task, void *arg)
{
    struct probe *probe = probe_of(task);
    int64_t *hops = arg;
    probe->entered += ++*hops == probe->inner;
    return probe->entered < probe->count ? -ws_spawn(task, hop, hops, sizeof *hops) : probe->value;
}

static int hoppers(ws_task *task)
{
    for (int64_t i = 0; i < probe_of(task)->count; i++)
        ws_spawn(task, hop, &(int64_t){ 0 }, sizeof(int64_t));
    return 0;
}

static int take_turn(ws_task *task, void *arg)
{
    probe_of(task)->faults += *(const int64_t *)arg != probe_of(task)->total++;
    return 0;
}

static int spawn_each_index(ws_task *task, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        ws_spawn(task, take_turn, &i, sizeof i);
    return 0;
}

static void affine_init(const ws_task *task, void *accumulator)
{
    (void)task;
    ((struct affine *)accumulator)->multiplier = 1;
}

static void affine_combine(const ws_task *task, void *left, const void *right)
{
    (void)task;
    affine_then(left, *(const struct affine *)right);
}

static int compose(ws_task *task, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        affine_then(ws_result(task), affine_of((uint64_t)i));
    return 0;
}

/* Composes its items' sizes. Emits each `inner` times, after its index. */
static int relay(ws_task *task)
{
    struct probe *probe = probe_of(task);
    uint32_t count = 0;
    for (ws_range item; ws_next(task, &item); count++) {
        affine_then(ws_result(task), affine_of(item.size));
        if ((uintptr_t)item.data % 8)
            probe->faults++;
        if (probe->inner)
            ws_emit(task, &(int64_t){ ws_item_index(task) }, sizeof(int64_t));
        for (int64_t i = 0; i < probe->inner; i++)
            ws_emit(task, item.data, item.size);
    }
    while (probe->ns && now_ns() < probe->ns) /* Here it is the time at which a stall ends. */
        usleep(10000);
    raise_to(&probe->most_running, count);
    probe->total += count + (ws_input_count(task) ? *(const int64_t *)ws_input(task, 0).data : 0);
    return 0;
}

static int misplaced_emit(ws_task *task)
{
    return ws_next(task, &(ws_range){ 0 }) || ws_emit(task, "", 1) == 0;
}

static int add_awkwardly(ws_task *task, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        *(double *)ws_result(task) += awkward_term(i);
    return 0;
}

static int histogram(ws_task *task, int64_t begin, int64_t end)
{
    uint64_t *bins = ws_result(task);
    for (int64_t i = begin; i < end; i++)
        bins[(uint64_t)(i * i) % (ws_result_size(task) / sizeof *bins)]++;
    return 0;
}

/* Its argument, plus each input times its place from 1. A negative argument is a failure. */
static int weigh(ws_task *task)
{
    const int64_t own = *(const int64_t *)ws_args(task);
    uint64_t *sum = ws_result(task);
    *sum += (uint64_t)own;
    for (size_t i = 0; i < ws_input_count(task); i++)
        if (ws_input(task, i).size)
            *sum += (i + 1) * *(const uint64_t *)ws_input(task, i).data;
    return own < 0 ? (int)-own : 0;
}

/* clang-format off */
#define AFFINE .result_size = sizeof(struct affine), .combine = affine_combine, .init = affine_init
#define PROBED(kind, function, ...) { .name = #function, .kind = function, .range_count = 1, __VA_ARGS__ }

WS_MODULE(
    PROBED(loop, leaves, ), PROBED(each, leaves_each, ), PROBED(task, leaves_nested, ),
    PROBED(loop, locked_outer, .nested = true), PROBED(loop, bulky_outer, .nested = true),
    PROBED(task, deep, ), PROBED(task, wide, ), PROBED(task, gated, ), PROBED(task, brood, ),
    PROBED(loop, blocked, .nested = true), PROBED(task, until_cancelled, ), PROBED(task, hoppers, ),
    PROBED(loop, spawn_each_index, ), PROBED(each, relay, AFFINE), PROBED(task, misplaced_emit, ),
    { .name = "compose", .loop = compose, AFFINE },
    { .name = "add_awkwardly", .loop = add_awkwardly, .result_size = 8, .combine = ws_sum_f64 },
    { .name = "histogram", .loop = histogram, .result_size = 8, .combine = ws_sum_u64 },
    { .name = "weigh", .task = weigh, .args_size = 8, .result_size = 8 });
/* clang-format on */
