#include "tests/fuzz/routines.h"

#include "common/runtime/strand.h"
#include "daemon/jobs/pool_job.h"
#include "tests/fuzz/fuzz.h"

/* The indices that an accumulator has seen lie in [begin, end). Zeroed, it has seen none. */
struct extent {
    int64_t begin, end;
};

static bool is_inside(ws_range part, const void *data, size_t size)
{
    const size_t offset = (uintptr_t)part.data - (uintptr_t)data;
    return offset <= size && part.size <= size - offset;
}

static void read_ends(const volatile uint8_t *data, size_t size)
{
    if (size)
        (void)(data[0] + data[size - 1]);
}

/* Returns the job. ASan knows the bounds of all that is read here, except those of ranges. */
static const struct job *check_task(ws_task *task)
{
    const struct pool_job *job = pool_job_of(strand_of(task)->job->owner);
    CHECK(!atomic_load(&job->account->drained));
    CHECK(!job->base.max_strands || job->base.routine->kind != KIND_LOOP ||
          job->base.caller.claims || ws_slot(task) < job->base.max_strands);
    for (size_t i = 0; i < ws_task_range_count(task); i++) {
        const ws_range range = ws_task_range(task, i);
        CHECK(!range.size || is_inside(range, job->buffers[i]->data, job->buffers[i]->size));
        CHECK(!range.size || !job->buffers[i]->readonly ||
              job->base.routine->entry.ranges[i].readonly);
        read_ends(range.data, range.size);
    }
    for (size_t i = 0; i < ws_input_count(task); i++)
        read_ends(ws_input(task, i).data, ws_input(task, i).size);
    read_ends(ws_args(task), ws_args_size(task));
    read_ends(ws_result(task), ws_result_size(task));
    return &job->base;
}

static void check_chunk(ws_task *task, int64_t begin, int64_t end)
{
    const struct job *job = check_task(task);
    CHECK(job->begin <= begin && begin < end && end <= job->end);
}

/* The first byte of the arguments, so that a job can choose to fail. */
static int chosen_value(const ws_task *task)
{
    return ws_args_size(task) ? *(const int8_t *)ws_args(task) : 0;
}

static int fill(ws_task *task, int64_t begin, int64_t end)
{
    check_chunk(task, begin, end);
    const ws_range range = ws_task_range(task, 0);
    CHECK(begin >= 0 && (uint64_t)end <= range.size / sizeof(int64_t));
    for (int64_t i = begin; i < end; i++)
        ((int64_t *)range.data)[i] = i;
    return chosen_value(task);
}

static void join_extents(const ws_task *task, void *left, const void *right)
{
    (void)task;
    struct extent *first = left;
    const struct extent *second = right;
    const bool is_empty = first->begin == first->end;
    CHECK(is_empty || first->end <= second->begin);
    *first = (struct extent){ is_empty ? second->begin : first->begin, second->end };
}

static int measure(ws_task *task, int64_t begin, int64_t end)
{
    check_chunk(task, begin, end);
    join_extents(task, ws_result(task), &(struct extent){ begin, end });
    return chosen_value(task);
}

static int leaf(ws_task *task, void *unused)
{
    (void)unused;
    check_task(task);
    return 0;
}

/* The size of its arguments says how many follow-ups it spawns. */
static int branch(ws_task *task)
{
    for (size_t i = 0; i < ws_args_size(task) % 16; i++)
        ws_spawn(task, leaf, NULL, 0);
    ws_join2(task, leaf, NULL, leaf, NULL);
    return chosen_value(task);
}

static int echo(ws_task *task)
{
    check_task(task);
    const struct job *batch = strand_of(task)->job;
    for (ws_range item; ws_next(task, &item);) {
        CHECK(is_inside(item, batch->view.ranges[0].data, batch->view.ranges[0].size));
        CHECK(batch->begin <= ws_item_index(task) && ws_item_index(task) < batch->end);
        ws_emit(task, item.data, item.size);
    }
    return chosen_value(task);
}

#define ANYTHING .args_size = WS_ANY, .range_count = WS_ANY, .ranges[1].readonly = true

void routines_add(struct account *account)
{
    static struct routine routines[] = {
        { .entry = { "fill", .loop = fill, .args_size = WS_ANY, .range_count = 1,
                     .ranges[0] = { .item_size = sizeof(int64_t), .align = sizeof(int64_t) } },
          .kind = KIND_LOOP },
        { .entry = { "measure", .loop = measure, ANYTHING, .result_size = sizeof(struct extent),
                     .combine = join_extents },
          .kind = KIND_LOOP,
          .reduces = true },
        { .entry = { "branch", .task = branch, ANYTHING }, .kind = KIND_TASK },
        { .entry = { "echo", .each = echo, ANYTHING }, .kind = KIND_EACH },
        { .entry = { "echo_sum", .each = echo, .combine = ws_sum_u64 },
          .kind = KIND_EACH,
          .reduces = true },
    };
    for (size_t i = 0; i < COUNT_OF(routines); i++)
        CHECK(account_add_callback(account, &routines[i], &(uint64_t){ 0 }) == 0);
}
