/* wsctl status, read as a person and as jq would. */
#include "tests/support/raw.h"

#define STATUS WSCTL " --socket socket status"

TEST(the_status_shows_workers_and_each_clients_work)
{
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
    raw_call(raw_connect(daemon.socket), REQUEST(HELLO, hello, &hello), -1);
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
    CHECK_SHELL(2, WSCTL " --socket socket statue");
    CHECK_HAS(shell_output(), "'statue'");
    CHECK_SHELL(2, WSCTL);
    CHECK_HAS(shell_output(), "Usage");

    const struct daemon daemon = daemon_start(.workers = 1);
    CHECK_SHELL(1, STATUS " --json >/dev/full");
    CHECK_HAS(shell_output(), "No space left");
    daemon_stop(&daemon);
}
