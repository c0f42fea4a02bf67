/* Who gets the pool when several want it. These count and order; the benchmark times. */
#include <signal.h>

#include "tests/support/model.h"

#define WORKERS pool_size(2)
#define STEP_NS (WORKERS * 25 * MICROSECOND)

/*
 * A step that outlasts a time slice. Rivals whose turns were equally long would get equal time even
 * from a pool that only counted turns, so one side of a comparison takes these.
 */
#define LONG_STEP_NS (4 * MILLISECOND)

static const char *const hogs[] = { "hog_loop", "hog_tree", "hog_follow_ups", "hog_unresponsive" };

/* Keeps every worker busy until it is stopped. */
static void start_hog_with_steps(struct model *m, const char *name, int64_t priority, uint64_t ns)
{
    ws_job job = MODEL_JOB(m, name, .count = INT32_MAX, .ns = ns);
    job.priority = priority;
    const unsigned copies = strcmp(name, "hog_unresponsive") == 0 ? WORKERS : 1;
    for (unsigned i = 0; i < copies; i++)
        CHECK_EQ(ws_submit(m->client, &job, NULL), 0);
    CHECK_SOON(m->probe->total > (int64_t)(WORKERS * 5 * MILLISECOND));
}

static void start_hog(struct model *m, const char *name, int64_t priority)
{
    start_hog_with_steps(m, name, priority, STEP_NS);
}

static void stop_hog(struct model *m)
{
    m->probe->gate = 1;
    ws_disconnect(m->client);
}

static int64_t sum_totals(const struct model *crowd, size_t count)
{
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += crowd[i].probe->total;
    return sum;
}

/* The first one's part, in thousandths, of the next `ns` of the pool's time. */
static int64_t share_beside(const struct model *a, const struct model *b, size_t b_count,
                            uint64_t ns)
{
    ns *= WORKERS / 2;
    const int64_t a_before = a->probe->total, b_before = sum_totals(b, b_count);
    int64_t a_had, b_had;
    CHECK_SOON((a_had = a->probe->total - a_before) + (b_had = sum_totals(b, b_count) - b_before) >
               (int64_t)ns);
    return 1000 * a_had / (a_had + b_had);
}

static int64_t share_of(const struct model *a, const struct model *b, uint64_t ns)
{
    return share_beside(a, b, 1, ns);
}

static void check_share(const char *whose, int64_t share, int64_t least, int64_t most)
{
    /* A sanitizer slows the daemon's own work, which is charged but which no callback counts. */
    if (test_has_sanitizer())
        least = least * 9 / 10, most = most * 11 / 10;
    if (share < least || share > most)
        test_fail(__FILE__, __LINE__, "%s had %d thousandths", whose, (int)share);
}

TEST(short_jobs_get_past_every_kind_of_endless_work)
{
    struct model m = model_open(WORKERS);
    for (size_t i = 0; i < COUNT_OF(hogs); i++) {
        struct model hog = model_join(&m.fixture.daemon);
        start_hog(&hog, hogs[i], WS_NORMAL);
        ws_job job = MODEL_JOB(&m, "leaves", .count = 20, .ns = STEP_NS);
        job.flags = WS_OFFLOAD;
        for (int round = 0; round < 30; round++)
            CHECK_EQ(ws_parallel_for(m.client, &job), 0);
        CHECK_EQ(m.probe->total, 600);
        const int64_t so_far = hog.probe->total;
        CHECK_SOON(hog.probe->total > so_far);
        stop_hog(&hog);
    }
    model_close(&m);
}

TEST(a_lone_client_gains_no_cpu_by_blocking_for_a_moment)
{
    NOT_LOCAL();
    NOT_WIDE();
    struct model m = model_open(1);
    ws_future *future = model_submit(&m, MODEL_JOB(&m, "hog_as_guest", .ns = STEP_NS));
    CHECK_SOON(m.probe->entered == 2);
    CHECK_SOON(daemon_count_workers(&m.fixture.daemon, "R") == 1);
    m.probe->gate = 1;
    CHECK_EQ(model_finish(future), 0);
    model_close(&m);
}

static void check_every_chain_moves(struct model *m, int64_t count, uint64_t ns)
{
    ws_future *future = model_submit(m, MODEL_JOB(m, "hog_chains", .count = count, .ns = ns));
    for (int round = 0; round < 20; round++) {
        m->probe->slots_in_use = 0;
        CHECK_SOON(m->probe->slots_in_use == (UINT64_C(1) << count) - 1);
    }
    m->probe->gate = 1;
    CHECK_EQ(model_finish(future), 0);
}

/* No worker is free to steal those that are on offer. */
TEST(no_follow_up_is_passed_over_for_good)
{
    NOT_WIDE();
    struct model m = model_open(2), hog = model_join(&m.fixture.daemon);
    ws_future *gated = fixture_submit_gated(&m.fixture);
    check_every_chain_moves(&m, 3, 2 * MILLISECOND);
    fixture_open_gate(&m.fixture);
    CHECK_EQ(model_finish(gated), 0);

    start_hog(&hog, "hog_loop", WS_NORMAL);
    check_every_chain_moves(&m, 32, 5 * MICROSECOND);
    stop_hog(&hog);
    model_close(&m);
}

TEST(a_hundred_times_as_many_jobs_get_no_more_time)
{
    struct model few = model_open(WORKERS), many = model_join(&few.fixture.daemon);
    const ws_job large = MODEL_JOB(&few, "hog_loop", .count = 400, .ns = LONG_STEP_NS),
                 small = MODEL_JOB(&many, "hog_loop", .count = 20, .ns = STEP_NS);
    for (int i = 0; i < 10000; i++)
        CHECK_EQ(ws_submit(many.client, &small, NULL), 0);
    for (int i = 0; i < 100; i++)
        CHECK_EQ(ws_submit(few.client, &large, NULL), 0);
    check_share("the few", share_of(&few, &many, SECOND), 450, 550);
    stop_hog(&many);
    stop_hog(&few);
    daemon_stop(&few.fixture.daemon);
}

static int64_t median_of_three(const int64_t values[static 3])
{
    const int64_t low = MIN(values[0], values[1]), high = MAX(values[0], values[1]);
    return MAX(low, MIN(high, values[2]));
}

/*
 * When the machine stalls for a moment, the clients that then have seats gain or lose as much as a
 * whole share here. So each client is judged by the median of three periods.
 */
TEST(more_clients_than_a_worker_looks_at_all_get_their_share)
{
    static struct model crowd[80];
    const struct daemon daemon = daemon_start(.workers = WORKERS);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = model_join(&daemon);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        const ws_job job = MODEL_JOB(&crowd[i], "hog_loop", .count = INT32_MAX,
                                     .ns = i % 2 ? LONG_STEP_NS : STEP_NS);
        CHECK_EQ(ws_submit(crowd[i].client, &job, NULL), 0);
    }
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        CHECK_SOON(crowd[i].probe->total > 0);
    int64_t shares[COUNT_OF(crowd)][3];
    for (size_t period = 0; period < 3; period++) {
        int64_t before[COUNT_OF(crowd)], mean;
        for (size_t i = 0; i < COUNT_OF(crowd); i++)
            before[i] = crowd[i].probe->total;
        const int64_t all_before = sum_totals(crowd, COUNT_OF(crowd)), count = COUNT_OF(crowd);
        CHECK_SOON((mean = (sum_totals(crowd, COUNT_OF(crowd)) - all_before) / count) >
                   (int64_t)(WORKERS * 30 * MILLISECOND));
        for (size_t i = 0; i < COUNT_OF(crowd); i++) {
            const int64_t had = crowd[i].probe->total - before[i];
            shares[i][period] = 1000 * had / (had + mean);
        }
    }
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        check_share("a client, beside the mean,", median_of_three(shares[i]), 420, 580);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        stop_hog(&crowd[i]);
    daemon_stop(&daemon);
}

/* If they all ran without loans, they would keep the daemon from a CPU, and so from answering. */
TEST(a_crowd_of_borrowers_waits_out_a_short_stall_of_the_daemon)
{
    NOT_LOCAL();
    NOT_WIDE();
    if (!mode_has_ring())
        test_leave_out();
    static struct model crowd[100];
    ws_job jobs[COUNT_OF(crowd)];
    ws_future *futures[COUNT_OF(crowd)];
    const struct daemon daemon = daemon_start(.workers = 1);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        crowd[i] = model_join(&daemon);
        jobs[i] = MODEL_JOB(&crowd[i], "hog_loop", .count = INT32_MAX, .ns = STEP_NS);
        CHECK_EQ(resolve_locally(crowd[i].client, UNRULY, "hog_loop", &jobs[i].callback), 0);
    }
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        futures[i] = model_submit(&crowd[i], jobs[i]);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        CHECK_SOON(crowd[i].probe->total > 0);

    kill(daemon.pid, SIGSTOP);
    int64_t before[COUNT_OF(crowd)];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        before[i] = crowd[i].probe->total;
    usleep(100000);
    size_t running = 0;
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        running += crowd[i].probe->total != before[i];
    CHECK(running < COUNT_OF(crowd) / 10);

    /* A daemon that stays stopped holds up no client for good. */
    CHECK_SOON(crowd[0].probe->total != before[0] && crowd[1].probe->total != before[1]);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        ws_cancel(futures[i]);
    kill(daemon.pid, SIGCONT);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        CHECK_EQ(model_finish(futures[i]), -ECANCELED);
        ws_disconnect(crowd[i].client);
    }
    daemon_stop(&daemon);
}

TEST(the_kind_of_job_makes_no_difference)
{
    const struct daemon daemon = daemon_start(.workers = WORKERS);
    struct model loop = model_join(&daemon);
    start_hog(&loop, "hog_loop", WS_NORMAL);
    for (size_t i = 0; i < 3; i++) {
        struct model other = model_join(&daemon);
        start_hog(&other, hogs[i], WS_NORMAL);
        check_share(hogs[i], share_of(&other, &loop, SECOND), 450, 550);
        stop_hog(&other);
    }
    stop_hog(&loop);
    daemon_stop(&daemon);
}

TEST(a_borrower_and_a_client_with_a_module_get_equal_time)
{
    NOT_LOCAL();
    const struct daemon daemon = daemon_start(.workers = WORKERS);
    struct model module = model_join(&daemon), borrower = model_join(&daemon);
    start_hog(&module, "hog_loop", WS_NORMAL);
    ws_job job = MODEL_JOB(&borrower, "hog_loop", .count = INT32_MAX, .ns = STEP_NS);
    CHECK_EQ(resolve_locally(borrower.client, UNRULY, "hog_loop", &job.callback), 0);
    CHECK_EQ(ws_submit(borrower.client, &job, NULL), 0);
    CHECK_SOON(borrower.probe->total > (int64_t)(WORKERS * 5 * MILLISECOND));
    check_share("the borrower", share_of(&borrower, &module, SECOND), 450, 550);
    stop_hog(&borrower);
    stop_hog(&module);
    daemon_stop(&daemon);
}

TEST(priorities_weigh_sixteen_to_four_to_one)
{
    const struct {
        const char *kind;
        int64_t priority, least, most;
    } rivals[] = {
        { "hog_loop", WS_URGENT, 50, 80 },
        { "hog_tree", WS_URGENT, 50, 120 },
        { "hog_loop", WS_NORMAL, 170, 230 },
    };
    const struct daemon daemon = daemon_start(.workers = WORKERS);
    struct model batch = model_join(&daemon);
    start_hog(&batch, "hog_loop", WS_BATCH);
    for (size_t i = 0; i < COUNT_OF(rivals); i++) {
        struct model rival = model_join(&daemon);
        start_hog(&rival, rivals[i].kind, rivals[i].priority);
        share_of(&batch, &rival, 100 * MILLISECOND); /* Past its head start. */
        check_share("WS_BATCH", share_of(&batch, &rival, 2 * SECOND), rivals[i].least,
                    rivals[i].most);
        stop_hog(&rival);
    }

    ws_job job = MODEL_JOB(&batch, "leaves", .count = 1);
    job.priority = 2;
    CHECK_FAILS(ws_parallel_for(batch.client, &job), -EINVAL, "priority is 2");
    stop_hog(&batch);
    daemon_stop(&daemon);
}

/* Every yield of the CPU would give those programs a part of the share. */
TEST(the_lowest_priority_keeps_its_share_beside_niced_programs)
{
    NOT_WIDE();
    pid_t niced[2];
    for (size_t i = 0; i < COUNT_OF(niced); i++) {
        if ((niced[i] = process_fork()) == 0) {
            NEED(nice(19) > 0);
            for (;;)
                continue;
        }
    }
    struct model batch = model_open(2), urgent = model_join(&batch.fixture.daemon);
    start_hog(&batch, "hog_loop", WS_BATCH);
    start_hog(&urgent, "hog_loop", WS_URGENT);
    share_of(&batch, &urgent, 100 * MILLISECOND); /* Past its head start. */
    check_share("WS_BATCH", share_of(&batch, &urgent, 2 * SECOND), 50, 80);
    for (size_t i = 0; i < COUNT_OF(niced); i++) {
        kill(niced[i], SIGKILL);
        process_wait(niced[i]);
    }
    stop_hog(&urgent);
    stop_hog(&batch);
    daemon_stop(&batch.fixture.daemon);
}

/* The kernel reports the effective user at the time of connecting. */
TEST(more_connections_and_urgency_gain_nothing_against_another_user)
{
    test_need_root();
    const struct daemon daemon = daemon_start(.workers = WORKERS, .arguments = "--trusted-group 0");
    CHECK_SHELL(0, "chmod 777 . socket");
    struct model alone = model_join(&daemon), crowd[4];
    ws_client *strangers[COUNT_OF(crowd)];
    CHECK_EQ(seteuid(65534), 0);
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        r |= ws_connect(daemon.socket, &strangers[i]);
    CHECK_EQ(seteuid(0) | r, 0);

    start_hog_with_steps(&alone, "hog_loop", WS_BATCH, LONG_STEP_NS);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        crowd[i] = (struct model){ .client = strangers[i],
                                   .probe = ws_alloc(strangers[i], sizeof(struct probe)) };
        crowd[i].probe_range = WS_RANGE(crowd[i].probe, 1);
        start_hog(&crowd[i], "hog_loop", WS_URGENT);
    }
    /* Only the four together have a fixed share, since those that began later have some credit. */
    check_share("the lone client", share_beside(&alone, crowd, COUNT_OF(crowd), 2 * SECOND), 450,
                550);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        stop_hog(&crowd[i]);
    stop_hog(&alone);
    daemon_stop(&daemon);
}

TEST(a_client_that_is_stopped_keeps_its_connection_and_delays_nobody)
{
    if (callbacks_are_local() && test_has_sanitizer())
        test_skip("a sanitizer does not survive a fork() beside other threads");
    const struct daemon daemon = daemon_start(.workers = WORKERS);
    struct model m = model_join(&daemon);
    struct probe *probe = ws_alloc_flags(m.client, sizeof *probe, WS_INHERIT);
    *probe = (struct probe){ .ns = STEP_NS };
    const ws_range range = WS_RANGE(probe, 1);
    const ws_job job = WS_JOB(.callback = model_resolve(&m, "leaves"), .end = 200, .ranges = &range,
                              .range_count = 1);
    const pid_t child = process_fork();
    if (child == 0) {
        int64_t loops = 0;
        for (; !probe->gate; loops++)
            if (ws_parallel_for(m.client, &job))
                _exit(1);
        _exit(probe->total != 200 * loops);
    }
    CHECK_SOON(probe->total > 1000);
    const uint64_t id = daemon_status(daemon.socket)->clients[1]->id;
    kill(child, SIGSTOP);
    const bool is_long = !test_is_quick() && mode_lets_caller_help();
    for (const uint64_t until = now_ns() + (is_long ? 30 * SECOND : SECOND / 4); now_ns() < until;
         usleep(50000))
        CHECK(sum_is_right(daemon.socket));
    CHECK_EQ(daemon_status(daemon.socket)->clients[1]->id, id);
    probe->gate = 1;
    kill(child, SIGCONT);
    CHECK_EQ(process_wait(child), 0);
    model_close(&m);
}

/* At a sixteenth of one of many shares, its next turn would come long after the grace. */
TEST(a_cancelled_job_of_low_priority_gets_its_turn_to_unwind)
{
    const struct daemon daemon = daemon_start(.workers = 1, .arguments = "--grace-ms 300");
    struct model m = model_join(&daemon), rivals[24];
    ws_job job = MODEL_JOB(&m, "hog_nested", .count = INT32_MAX, .ns = STEP_NS);
    job.priority = WS_BATCH;
    ws_future *future = model_submit(&m, job);
    CHECK_SOON(m.probe->total);
    for (size_t i = 0; i < COUNT_OF(rivals); i++) {
        rivals[i] = model_join(&daemon);
        ws_job hog = MODEL_JOB(&rivals[i], "hog_loop", .count = INT32_MAX, .ns = STEP_NS);
        hog.priority = WS_URGENT;
        CHECK_EQ(ws_submit(rivals[i].client, &hog, NULL), 0);
    }
    const int64_t so_far = m.probe->total;
    CHECK_SOON(m.probe->total > so_far);
    usleep(20000); /* Until that turn is over. */
    ws_cancel(future);
    CHECK_FAILS(model_finish(future), -ECANCELED, "the job was cancelled");
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        stop_hog(&rivals[i]);
    model_close(&m);
}
