/* Fork and join, nested loops, follow-ups, blocking regions, slots and scratch space. */
#include "bench/tasks/kernels.h"
#include "tests/support/model.h"

static int run(const struct model *m, ws_job job)
{
    return ws_parallel_for(m->client, &job);
}

static struct tree_answer solve(const struct model *m, const char *way, struct tree_args args)
{
    struct tree_answer answer;
    ws_job job = WS_JOB(.args = &args, .args_size = sizeof args, .result = &answer,
                        .result_size = sizeof answer);
    CHECK_EQ(resolve_as_configured(m->client, BUILT("bench/tasks/.libs/workloads.so"), way,
                                   &job.callback),
             0);
    CHECK_EQ(run(m, job), 0);
    return answer;
}

TEST(trees_give_their_published_counts)
{
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        for (int i = 0; i < 2; i++) {
            const char *way = i ? "fork" : "join2";
            if (test_is_quick()) {
                CHECK_EQ(solve(&m, way, (struct tree_args){ TREE_FIB, 22 }).count, 17711);
                CHECK_EQ(solve(&m, way, (struct tree_args){ TREE_QUEENS, 9 }).count, 352);
                continue;
            }
            CHECK_EQ(solve(&m, way, (struct tree_args){ TREE_FIB, 30 }).count, 832040);
            CHECK_EQ(solve(&m, way, (struct tree_args){ TREE_QUEENS, 12 + i }).count,
                     i ? 73712 : 14200);
            const bool is_t3 = i == (workers != 2);
            const struct tree_answer tree =
                solve(&m, way, (struct tree_args){ TREE_UTS, is_t3 ? 3 : 1 });
            CHECK_EQ(tree.count, is_t3 ? 4112897 : 4130071);
            CHECK_EQ(tree.depth, is_t3 ? 1572 : 10);
            CHECK_EQ(tree.leaves, is_t3 ? 3599034 : 3305118);
        }
        model_close(&m);
    }
}

TEST(a_lock_may_be_held_across_a_nested_loop)
{
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        CHECK_EQ(run(&m, MODEL_JOB(&m, "locked_outer", .count = 64, .inner = 64, .ns = 80000)), 0);
        CHECK_EQ(m.probe->total, 4096);
        model_close(&m);
    }
}

TEST(outer_iterations_do_not_pile_up_on_a_stack)
{
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        CHECK_EQ(run(&m, MODEL_JOB(&m, "bulky_outer", .count = 10000, .inner = 100)), 0);
        CHECK(m.probe->total == 1000000 && m.probe->faults == 0);
        model_close(&m);
    }
}

TEST(forks_may_be_very_deep_or_very_many_whatever_ulimit_says)
{
    NOT_INLINE();
    const int64_t depth = test_is_quick() ? 3000 : 50000, width = test_is_quick() ? 50000 : 1000000;
    for_each_pool_size(workers) {
        const struct daemon daemon =
            daemon_start(.workers = workers, .launcher = "prlimit --stack=1000000");
        struct model m = model_join(&daemon);
        CHECK_EQ(run(&m, MODEL_JOB(&m, "deep", .count = depth)), 0);
        CHECK_EQ(m.probe->total, depth);
        CHECK_EQ(run(&m, MODEL_JOB(&m, "wide", .count = width)), 0);
        CHECK_EQ(m.probe->total, width);
        model_close(&m);
    }
}

TEST(idle_workers_take_every_child_of_a_parent_that_goes_quiet)
{
    NOT_INLINE();
    struct model m = model_open(4);
    CHECK_EQ(run(&m, MODEL_JOB(&m, "brood", .count = 3, .value = 5, .gate = 1)), 0);
    CHECK_EQ(m.probe->total, 15);
    model_close(&m);
}

/*
 * Both seats are taken, by the joiner and by its child. The other client's task starts only if the
 * joiner gives up its seat, and the joiner must then go on while that task has it.
 */
TEST(a_join_neither_holds_up_nor_waits_for_anothers_task)
{
    NOT_INLINE();
    struct model m = model_open(2), other = model_join(&m.fixture.daemon);
    ws_future *joiner = model_submit(&m, MODEL_JOB(&m, "brood", .count = 1));
    CHECK_SOON(m.probe->entered == 1);
    ws_future *endless = model_submit(&other, MODEL_JOB(&other, "gated", 0));
    CHECK_SOON(other.probe->entered == 1);
    m.probe->gate = 1;
    CHECK_EQ(model_finish(joiner), 0);
    other.probe->gate = 1;
    CHECK_EQ(model_finish(endless), 0);
    ws_disconnect(other.client);
    model_close(&m);
}

TEST(blocked_callbacks_leave_their_seats_to_spare_threads)
{
    NOT_INLINE();
    struct model m = model_open(2);
    for (int forgetful = 0; forgetful <= 1; forgetful++) {
        ws_future *future =
            model_submit(&m, MODEL_JOB(&m, "blocked", .count = 20, .value = forgetful));
        CHECK_SOON(m.probe->entered == 20);
        CHECK(sum_is_right(m.fixture.daemon.socket));
        m.probe->gate = 1;
        CHECK_EQ(model_finish(future), 0);
    }
    /* Afterwards there is one thread to a seat again. */
    CHECK_EQ(model_finish(model_submit(&m, MODEL_JOB(&m, "leaves", .count = 500, .ns = 100000))),
             0);
    CHECK(m.probe->most_running <= pool_size(2));
    model_close(&m);
}

TEST(with_no_spare_threads_left_a_blocked_callback_keeps_its_seat)
{
    NOT_LOCAL();
    NOT_WIDE();
    NOT_INLINE();
    struct model m = model_open(1);
    ws_future *future = model_submit(&m, MODEL_JOB(&m, "blocked", .count = 300));
    CHECK_SOON(m.probe->entered == 257);
    m.probe->gate = 1;
    CHECK(model_finish(future) == 0 && m.probe->entered == 300);
    model_close(&m);
}

TEST(a_blocking_loop_goes_on_beside_one_that_fills_the_pool)
{
    NOT_INLINE();
    struct model m = model_open(2), hog = model_join(&m.fixture.daemon);
    ws_future_free(model_submit(&hog, MODEL_JOB(&hog, "leaves", .count = INT32_MAX, .ns = 10000)));
    ws_future *future = model_submit(&m, MODEL_JOB(&m, "blocked", .count = 20));
    CHECK_SOON(m.probe->entered == 20);
    m.probe->gate = 1;
    CHECK_EQ(model_finish(future), 0);
    ws_disconnect(hog.client);
    model_close(&m);
}

TEST(no_follow_up_starves_and_a_failing_one_ends_the_job)
{
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        CHECK_EQ(run(&m, MODEL_JOB(&m, "hoppers", .count = 200, .inner = 300)), 0);
        CHECK_EQ(m.probe->entered, 200);
        CHECK_EQ(run(&m, MODEL_JOB(&m, "hoppers", .count = 1, .inner = 300, .value = 9)), 9);

        /* Spawned from a loop's chunks; and on one thread, they run in order. */
        CHECK_EQ(run(&m, MODEL_JOB(&m, "spawn_each_index", .count = 50000)), 0);
        CHECK_EQ(m.probe->total, 50000);
        ws_job job = MODEL_JOB(&m, "spawn_each_index", .count = 50000);
        job.max_workers = 1;
        CHECK(run(&m, job) == 0 && m.probe->total == 50000 && m.probe->faults == 0);
        model_close(&m);
    }
}

static int next_of_many(void *left, ws_range *item)
{
    (void)item;
    return (*(int64_t *)left)-- > 0;
}

/* Runs 300 leaves in the given way, and checks what is promised of slots and scratch space. */
static void check_leaves(struct model *m, int way, uint64_t max_workers, unsigned workers)
{
    const char *names[] = { "leaves", "leaves_each", "leaves_nested", "leaves_nested" };
    ws_job job =
        MODEL_JOB(m, names[way], .count = way < 2 ? 300 : 100, .inner = way == 3, .ns = 30000);
    job.max_workers = max_workers;
    CHECK_EQ(way == 1 ? ws_parallel_foreach(m->client, &job, next_of_many, &(int64_t){ 300 })
                      : run(m, job),
             0);
    CHECK(m->probe->total == 300 && m->probe->faults == 0);
    CHECK(m->probe->scratches_made <= m->probe->highest_slot + 1);
    CHECK_EQ(m->probe->scratches_destroyed, m->probe->scratches_made);
    CHECK(way >= 2 || m->probe->highest_slot <= workers);
    CHECK(!max_workers ||
          (m->probe->most_running <= max_workers && m->probe->highest_slot < max_workers));
}

TEST(slots_scratch_and_max_workers_hold_for_every_kind_of_work)
{
    for_each_pool_size(workers) {
        struct model m = model_open(workers);
        for (int way = 0; way < 4; way++)
            for (uint64_t max_workers = 0; max_workers <= 3; max_workers++)
                check_leaves(&m, way, max_workers, workers);
        CHECK_EQ(run(&m, MODEL_JOB(&m, "leaves_nested", .count = 1000, .value = 4)), 4);
        CHECK_EQ(m.probe->scratches_destroyed, m.probe->scratches_made);
        model_close(&m);
    }
}
