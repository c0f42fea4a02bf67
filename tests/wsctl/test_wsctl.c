/* wsctl, read as a person and as jq would. */
#include <err.h>

#include "tests/support/model.h"
#include "tests/support/raw.h"

#define CTL    WSCTL " --socket socket "
#define STATUS CTL "status"

TEST(the_status_shows_workers_and_each_clients_work)
{
    NOT_WIDE();
    struct fixture f = fixture_open(2), idle = fixture_join(&f.daemon);
    ws_job job = fixture_job(&f, 0, 2);
    job.flags = WS_OFFLOAD;
    f.tally->quorum = 2;
    f.tally->ns_per_index = 10 * MILLISECOND;
    CHECK_EQ(ws_parallel_for(f.client, &job), 0);
    ws_future *future = fixture_submit_gated(&f);

    CHECK_SHELL(0,
                STATUS " --json | jq -e '.pid == %d and (.workers | length) == 2"
                       " and ([.workers[].steals] | add) == 1 and (.workers[0] | has(\"cpu\"))"
                       " and ([.workers[] | select(.state == \"busy\")] | length) >= 1"
                       " and (.clients | length) == 2 and .clients[1].cpu_ns == 0"
                       " and (.clients[0] | .pid == %d and .uid == %u and .name == \"test_wsctl\""
                       "      and .jobs_done == 1 and .jobs_active == 1 and .cpu_ns >= 20000000)'",
                f.daemon.pid, getpid(), getuid());
    CHECK_SHELL(0, STATUS);
    CHECK_HAS(shell_output(), "STEALS");
    CHECK_EQ(count_occurrences(shell_output(), "  test_wsctl\n"), 2);

    fixture_open_gate(&f);
    CHECK_EQ(ws_wait(future, -1), 0);
    ws_future_free(future);
    ws_disconnect(idle.client);
    fixture_close(&f);
}

TEST(a_clients_name_stays_text)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    Wsd__Hello hello = WSD__HELLO__INIT;
    hello.name = hello.software = "é\"\n\033[2J\xff";
    const char *shown = "é\"\\x0a\\x1b[2J\\xff";
    CHECK_REFUSED(raw_call(raw_connect(daemon.socket), REQUEST(HELLO, hello, &hello), -1),
                  -EPROTONOSUPPORT, shown);
    CHECK_HAS(file_read(daemon.log), shown);

    WIRE_SET(&hello, max_version, 1);
    struct dial *raw = raw_connect(daemon.socket);
    raw_call(raw, REQUEST(HELLO, hello, &hello), -1);
    raw_resolve(raw, "echo");
    const char *const commands[] = {
        "modules",
        "modules --json | jq -r .modules[0].name",
        "top --count 1 --interval 0.01",
        "top --json --count 1 --interval 0.01 | jq -r .clients[0].name",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        CHECK_SHELL(0, CTL "%s", commands[i]);
        CHECK_HAS(shell_output(), shown);
    }
    CHECK_SHELL(0, STATUS);
    CHECK_HAS(shell_output(), shown);
    CHECK_SHELL(0, STATUS " --json | jq -r .clients[0].name");
    CHECK_HAS(shell_output(), shown);
    daemon_stop(&daemon);
}

TEST(failures_have_an_exit_status_and_a_cause)
{
    CHECK_SHELL(1, STATUS);
    CHECK_HAS(shell_output(), "cannot connect to a daemon at socket");
    CHECK_SHELL(1, WSCTL " --socket . status");
    CHECK_HAS(shell_output(), "that is a folder");
    CHECK_SHELL(2, WSCTL " --socket socket statue");
    CHECK_HAS(shell_output(), "'statue'");
    CHECK_SHELL(2, WSCTL);
    CHECK_HAS(shell_output(), "Usage");
    const char *const wrong[] = {
        "cancel",           "cancel 7",         "cancel 0.1",         "jobs 1.1",
        "status --count 1", "top --interval 0", "trace --seconds nan"
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        CHECK_SHELL(2, CTL "%s", wrong[i]);

    const struct daemon daemon = daemon_start(.workers = 1);
    CHECK_SHELL(1, STATUS " --json >/dev/full");
    CHECK_HAS(shell_output(), "No space left");
    CHECK_SHELL(1, CTL "cancel 9.9");
    CHECK_HAS(shell_output(), "job 9.9 has ended");
    CHECK_SHELL(1, CTL "trace --seconds 0.01 --output missing/file");
    CHECK_HAS(shell_output(), "cannot create missing/file");
    daemon_stop(&daemon);
}

static ws_future *start_long_loop(struct model *m)
{
    ws_job job = MODEL_JOB(m, "hog_loop", .count = 10000000, .ns = 50 * MICROSECOND);
    job.priority = WS_BATCH;
    ws_future *future = model_submit(m, job);
    CHECK_SOON(m->probe->total > (int64_t)(20 * MILLISECOND));
    return future;
}

TEST(jobs_are_listed_with_their_progress_and_can_be_cancelled)
{
    struct model m = model_open(2);
    CHECK_SHELL(0, CTL "jobs");
    CHECK_HAS(shell_output(), "No jobs.");
    ws_future *loop = start_long_loop(&m);
    ws_future *wait =
        model_submit(&m, WS_JOB(.callback = model_resolve(&m, "weigh"), .args = &(int64_t){ 0 },
                                .args_size = sizeof(int64_t), .after = &loop, .after_count = 1));
    CHECK_EQ(ws_wait_any(&loop, 1, 1, &(size_t){ 0 }), -ETIMEDOUT); /* Which adds no job to list. */
    CHECK_SHELL(0,
                CTL "jobs --json | jq -e '(.jobs | length) == 2 and (.jobs[0] | .id == \"1.1\" and"
                    " .pid == %d and .callback == \"hog_loop\" and (.module | test(\"unruly\")) and"
                    " .state == \"running\" and .priority == \"batch\" and .total == 10000000 and"
                    " .done > 0 and .done < .total) and (.jobs[1] | .kind == \"task\" and"
                    " .state == \"waiting\" and .total == null)'",
                getpid());
    CHECK_SHELL(0, CTL "jobs");
    CHECK_HAS(shell_output(), "% of 10000000");
    CHECK_SHELL(0, CTL "modules --json | jq -e 'any(.modules[]; .callbacks[0] == \"hog_loop\")'");

    CHECK_SHELL(0, CTL "cancel 1.2");
    CHECK_EQ(model_finish(wait), -ECANCELED);
    CHECK_EQ(ws_wait(loop, 0), -ETIMEDOUT);
    CHECK_SHELL(1, CTL "cancel 1.2 1.1");
    CHECK_EQ(model_finish(loop), -ECANCELED);
    model_close(&m);
}

TEST(cancelling_a_process_stops_the_loop_that_it_helps_with)
{
    struct model m = model_open(2);
    const ws_callback_id hog = model_resolve(&m, "hog_loop");
    const pid_t child = process_fork();
    if (child == 0) {
        const struct probe probe = { .ns = 50 * MICROSECOND };
        const ws_range range = WS_COPY_RANGE(&probe, 1, WS_COPY_IN);
        ws_job job = WS_JOB(.callback = hog, .end = 1, .ranges = &range, .range_count = 1);
        ws_parallel_for(m.client, &job); /* The first goes by the socket, to reattach. */
        job.end = INT32_MAX;
        const int r = ws_parallel_for(m.client, &job);
        if (r != -ECANCELED)
            warnx("%d: %s", r, ws_last_error());
        _exit(-r);
    }
    CHECK_SOON(shell(CTL "jobs | grep 'running.* of 2147483647'") == 0);
    CHECK_SHELL(0, CTL "cancel --pid %d --json | jq -e '.cancelled == 1'", child);
    CHECK_EQ(process_wait(child), ECANCELED);
    model_close(&m);
}

/* A task that never returns is the hard case, since it never reports its time. */
TEST(top_and_trace_show_what_runs_where)
{
    struct model m = model_open(1);
    ws_future *task = model_submit(&m, MODEL_JOB(&m, "hog_unresponsive", .ns = 1000));
    CHECK_SOON(m.probe->total);
    CHECK_SHELL(0, CTL "top --json --count 2 --interval 0.3 | jq -es 'length == 2 and"
                       " all(.workers[0].busy > 0.5 and .clients[0].pool_cpus > 0.5)'");
    CHECK_SHELL(0, CTL "top --count 1 --interval 0.01");
    CHECK_HAS(shell_output(), "test_wsctl: hog_unresponsive");
    CHECK_SHELL(
        0, CTL "trace --seconds 0.1 | jq -e '[.traceEvents[] | select(.ph == \"X\")] |"
               " length == 1 and (.[0] | .name == \"hog_unresponsive\" and .args.job == \"1.1\" and"
               " .ts == 0 and .dur >= 100000)'");
    m.probe->gate = 1;
    CHECK_EQ(model_finish(task), 0);
    model_close(&m);
}

/* A job has a second stretch if the monitor happens to find it in its combiner. */
TEST(a_trace_has_every_job_in_order_and_none_overlap)
{
    enum {
        JOBS = 10000
    };
    struct model m = model_open(2);
    struct dial *raw = raw_greet(m.fixture.daemon.socket, 0);
    CHECK_REFUSED(
        raw_call(raw, REQUEST(READ_TRACE, read_trace, &(Wsd__ReadTrace)WSD__READ_TRACE__INIT), -1),
        -EINVAL, "no trace");
    ws_job job = MODEL_JOB(&m, "leaves", .count = 1);
    job.flags = WS_OFFLOAD;
    CHECK_EQ(ws_parallel_for(m.client, &job), 0);
    CHECK_EQ(raw_call(raw,
                      REQUEST(START_TRACE, start_trace, &(Wsd__StartTrace)WSD__START_TRACE__INIT),
                      -1)
                 ->status,
             0);
    for (int i = 0; i < JOBS; i++)
        CHECK_EQ(ws_parallel_for(m.client, &job), 0);

    uint64_t count = 0, ends[WIDE_WORKERS] = { 0 };
    bool is_seen[JOBS] = { false };
    for (const Wsd__Trace *part;
         (part =
              raw_call(raw, REQUEST(READ_TRACE, read_trace, &(Wsd__ReadTrace)WSD__READ_TRACE__INIT),
                       -1)
                  ->trace)
             ->n_stretches;) {
        for (size_t i = 0; i < part->n_stretches; i++) {
            const Wsd__Stretch *stretch = part->stretches[i];
            CHECK(stretch->worker < pool_size(2) && stretch->start_ns >= ends[stretch->worker]);
            ends[stretch->worker] = stretch->start_ns + stretch->ns;
            const uint64_t index = stretch->job - 2; /* Job 1 ran before the trace. */
            CHECK(index < JOBS);
            count += !is_seen[index];
            is_seen[index] = true;
        }
    }
    CHECK_EQ(count, JOBS);
    model_close(&m);
}

TEST(top_takes_over_a_terminal_and_has_colour_unless_told_not_to)
{
    struct model m = model_open(2);
    ws_future *loop = start_long_loop(&m);
    for (int plain = 0; plain < 2; plain++) {
        CHECK_SHELL(
            0,
            ": >screen; { until grep -q '|.*MAPPED' screen; do sleep 0.05; done; echo q; } |"
            " TERM=xterm NO_COLOR=%s script -qfec '" CTL "top' screen >/dev/null",
            plain ? "1" : "");
        CHECK_HAS(file_read("screen"), "q quits");
        CHECK_EQ(strstr(file_read("screen"), "\033[32m") == NULL, plain);
    }
    ws_cancel(loop);
    CHECK_SHELL(0,
                "source " SOURCE("wsctl/completion/wsctl") "; COMP_WORDS=(wsctl t); COMP_CWORD=1;"
                                                           " _wsctl; echo ${COMPREPLY[*]}");
    CHECK_HAS(shell_output(), "top trace\n");
    CHECK_EQ(model_finish(loop), -ECANCELED);
    model_close(&m);
}
