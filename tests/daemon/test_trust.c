/* What other users may do, with real ones. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "tests/support/busy.h"
#include "tests/support/raw.h"

#define OWNER    64001
#define STRANGER 64002
#define TRUSTED  64003 /* A group. */

/* The daemon is an ordinary user's. "callbacks" is an installed module, and all may connect. */
static struct daemon start_shared_daemon(void)
{
    test_need_root();
    CHECK_SHELL(0, "cp " CALLBACKS " " WSD " " WSCTL " . && chmod 777 .");
    test_setenv("WSD_MODULE_DIR", test_folder());
    const struct daemon daemon =
        daemon_start(.workers = 2, .program = "./wsd",
                     .launcher = test_format(
                         "setpriv --reuid %d --regid %d --clear-groups --pdeathsig keep", OWNER,
                         OWNER),
                     .arguments = test_format("--trusted-group %d", TRUSTED));
    CHECK_SHELL(0, "chmod 777 socket");
    return daemon;
}

/* What ws_resolve() and then a job give to such a user, as a positive errno. */
static int try_as(uid_t uid, gid_t gid, gid_t other_gid, const char *module)
{
    const pid_t child = process_fork();
    if (child != 0)
        return process_wait(child);
    ws_client *client;
    ws_callback_id id;
    if (setgroups(1, &other_gid) || setgid(gid) || setuid(uid) || ws_connect("socket", &client))
        _exit(255);
    const int r = ws_resolve(client, module, "echo", &id);
    if (r == -EPERM && !strstr(ws_last_error(), "trusted group"))
        _exit(254);
    _exit(
        -(r ? r : ws_parallel_for(client, &WS_JOB(.callback = id, .end = 1, .flags = WS_OFFLOAD))));
}

TEST(only_the_trusted_may_bring_their_own_code)
{
    const struct daemon daemon = start_shared_daemon();
    CHECK_EQ(try_as(STRANGER, STRANGER, STRANGER, "./callbacks.so"), EPERM);
    CHECK_EQ(try_as(STRANGER, OWNER, 0, "./callbacks.so"), EPERM);
    CHECK_EQ(try_as(STRANGER, STRANGER, STRANGER, "callbacks"), 0);
    CHECK_EQ(try_as(STRANGER, TRUSTED, STRANGER, "./callbacks.so"), 0);
    CHECK_EQ(try_as(STRANGER, STRANGER, TRUSTED, "./callbacks.so"), 0);
    CHECK_EQ(try_as(OWNER, STRANGER, STRANGER, "./callbacks.so"), 0);
    CHECK_EQ(try_as(0, 0, 0, "./callbacks.so"), 0);
    daemon_stop(&daemon);
}

static void become_stranger(void)
{
    NEED(setgroups(0, NULL) == 0 && setgid(STRANGER) == 0 && setuid(STRANGER) == 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* A change of user clears it. */
}

TEST(any_user_may_borrow)
{
    const struct daemon daemon = start_shared_daemon();
    struct busy *busy = busy_start(.prepare = become_stranger);
    CHECK_SOON(count_loans(&daemon, busy->pid) > 0);
    CHECK_EQ(daemon_status(daemon.socket)->clients[0]->uid, STRANGER);
    busy_check_helped(busy);
    busy_stop(busy);
    daemon_stop(&daemon);
}

TEST(a_user_sees_and_cancels_only_its_own_work)
{
    const struct daemon daemon = start_shared_daemon();
    struct fixture f = fixture_join(&daemon);
    ws_future *gated = fixture_submit_gated(&f);
    const struct {
        const char *command, *output;
        int status;
    } cases[] = {
        { "status", "No clients.", 0 },
        { "jobs", "No jobs.", 0 },
        { "modules", "No modules", 0 },
        { "status --json | jq -c '[.workers[].callback] | unique'", "[null]", 0 },
        { "trace --seconds 0.05 | jq -c '.traceEvents[-1] | [.name, .args]'",
          "[\"(another user)\",{}]", 0 },
        { "cancel 1.1", "another user's", 1 },
        { test_format("cancel --pid %d", getpid()), "has no job", 1 },
        { "reload", "only root", 1 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_SHELL(cases[i].status, "setpriv --reuid %d ./wsctl --socket socket %s", STRANGER,
                    cases[i].command);
        CHECK_HAS(shell_output(), cases[i].output);
    }
    fixture_open_gate(&f);
    CHECK_EQ(ws_wait(gated, -1), 0);
    ws_future_free(gated);
    CHECK_SHELL(0, "setpriv --reuid %d ./wsctl --socket socket status", OWNER);
    CHECK_HAS(shell_output(), "test_trust");
    CHECK_SHELL(1, "chmod 700 socket && setpriv --reuid %d ./wsctl --socket socket status",
                STRANGER);
    CHECK_HAS(shell_output(), "Permission denied; join the socket's group");
    fixture_close(&f);
}

/* Not even root, or the same process: ids and names mean nothing outside their connection. */
TEST(nobody_can_name_anothers_buffer_or_job)
{
    struct fixture f = fixture_open(2);
    ws_future *future = fixture_submit_gated(&f);
    struct dial *raw = raw_greet(f.daemon.socket, 0);
    Wsd__Range range = WSD__RANGE__INIT;
    WIRE_SET(&range, size, 8);
    Wsd__Job job = WSD__JOB__INIT;
    WIRE_SET(&job, callback, raw_resolve(raw, "echo"));
    job.ranges = (Wsd__Range *[]){ &range };
    job.n_ranges = 1;
    Wsd__Submit submit = WSD__SUBMIT__INIT;
    submit.jobs = (Wsd__Job *[]){ &job };
    submit.n_jobs = 1;
    Wsd__RemoveBuffer remove = WSD__REMOVE_BUFFER__INIT;
    Wsd__JobName name = WSD__JOB_NAME__INIT;

    for (uint64_t id = 0; id < 8; id++) {
        WIRE_SET(&range, buffer, id);
        WIRE_SET(&remove, id, id);
        WIRE_SET(&name, name, id);
        CHECK_REFUSED(raw_call(raw, REQUEST(SUBMIT, submit, &submit), -1), -EINVAL,
                      "this client lacks");
        CHECK_REFUSED(raw_call(raw, REQUEST(REMOVE_BUFFER, remove_buffer, &remove), -1), -EINVAL,
                      "has no buffer");
        CHECK_REFUSED(raw_call(raw, REQUEST(CANCEL, cancel, &name), -1), -EINVAL, "has no job");
    }
    fixture_open_gate(&f);
    CHECK_EQ(ws_wait(future, -1), 0);
    ws_future_free(future);
    fixture_close(&f);
}

TEST(a_stranger_cannot_go_on_crashing_an_installed_module)
{
    const struct daemon daemon = start_shared_daemon();
    struct fixture bystander = fixture_join(&daemon);
    ws_future *gated = fixture_submit_gated(&bystander); /* So that the daemon is never idle. */
    ws_client *client;
    ws_callback_id copy;
    CHECK_EQ(seteuid(STRANGER), 0);
    int r = ws_connect("socket", &client);
    CHECK_EQ(seteuid(0) | r, 0);
    CHECK_EQ(ws_resolve(client, "callbacks", "copy", &copy), 0);
    CLEANUP(closep) const int fd = open("file", O_RDWR | O_CREAT, 0600);
    ws_range ranges[] = { { 0 }, { ws_alloc(client, 1), 1, 0 } };
    CHECK(ftruncate(fd, 1) == 0 && ws_map_file(client, fd, ranges) == 0 && ftruncate(fd, 0) == 0);

    const ws_job job =
        WS_JOB(.callback = copy, .end = 1, .ranges = ranges, .range_count = 2, .flags = WS_OFFLOAD);
    for (int i = 0; i < 32; i++)
        CHECK_EQ(ws_parallel_for(client, &job), -EFAULT);
    CHECK_SOON(strstr(file_read(daemon.log), "have crashed 32 threads"));
    CHECK_EQ(try_as(STRANGER, STRANGER, STRANGER, "callbacks"), 255);
    CHECK_EQ(try_as(OWNER, OWNER, OWNER, "callbacks"), 0);
    ws_disconnect(client);

    fixture_open_gate(&bystander);
    CHECK_EQ(ws_wait(gated, -1), 0);
    ws_future_free(gated);
    fixture_close(&bystander);
}
