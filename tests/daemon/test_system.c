/* The daemon among the kernel's limits, its errors, and a supervisor's socket. */
#include <sys/mman.h>

#include "common/base/memfd.h"
#include "tests/support/model.h"
#include "tests/support/raw.h"
#include "tests/support/visit.h"

TEST(the_client_that_would_use_up_the_mappings_is_refused_and_others_go_on)
{
    if (shell("unshare -rm mount --bind /dev/null /proc/sys/vm/max_map_count") != 0)
        test_skip("it needs to make a mount namespace");
    file_write("limit", "800\n");
    file_write("launch", "mount --bind limit /proc/sys/vm/max_map_count && exec \"$@\"");
    const struct daemon daemon = daemon_start(.workers = 1, .launcher = "unshare -rm sh launch");
    struct dial *raw = raw_greet(daemon.socket, 0);
    CLEANUP(closep) const int fd = memfd_new("test", 4096, &(struct error){ 0 });
    const Wsd__Reply *reply;
    int count = 0;
    while ((reply = raw_add_buffer(raw, fd, 4096, false))->status == 0)
        CHECK(++count < 800);
    CHECK_REFUSED(reply, -EDQUOT, "vm.max_map_count = 800");
    CHECK(count >= 400 && sum_is_right(daemon.socket));
    daemon_stop(&daemon);
}

/* Two calls in three fail, and then submit nothing. */
static const char flaky_uring[] =
    "#include <dlfcn.h>\n#include <errno.h>\n"
    "static int calls;\n"
    "#define FLAKY(name) int name(void *ring, unsigned wait) { int call = calls++ % 3;"
    " if (call) { fputs(\"refused\\n\", stderr); return call == 1 ? -EAGAIN : -EBUSY; }"
    " return ((int (*)(void *, unsigned))dlsym(RTLD_NEXT, #name))(ring, wait); }\n"
    "FLAKY(io_uring_submit) FLAKY(io_uring_submit_and_wait)\n";

TEST(io_uring_may_ask_for_another_try)
{
    if (test_has_sanitizer())
        test_skip("a sanitizer must be the first library");
    compile_c("flaky.so", "", flaky_uring);
    const struct daemon daemon =
        daemon_start(.workers = 1, .launcher = "env LD_PRELOAD=./flaky.so");
    if (strcmp(daemon_status(daemon.socket)->event_loop, "io_uring") != 0)
        test_skip("this machine refuses io_uring");
    /* To close this many at once takes more requests than the queue holds. */
    for (int i = 0; i < 300; i++)
        raw_greet(daemon.socket, 0);
    CHECK(sum_is_right(daemon.socket));
    CHECK_HAS(file_read(daemon.log), "refused");
    daemon_stop(&daemon);
}

static int64_t oom_adjustment(pid_t pid)
{
    return SHELL_NUMBER("cat /proc/%d/oom_score_adj", pid);
}

TEST(the_kernel_is_steered_to_a_client_with_large_buffers_and_not_to_the_daemon)
{
    const int64_t own = oom_adjustment(getpid());
    const size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    if (own < 0 || own == 1000)
        test_skip("this process has a score of its own choosing");
    struct fixture f = fixture_open(1);
    CHECK_EQ(oom_adjustment(getpid()), own);
    CHECK_EQ(oom_adjustment(f.daemon.pid),
             shell("echo -900 >/proc/self/oom_score_adj") ? own : -900);
    void *large = fixture_alloc(&f, memory / 2);
    CHECK_EQ(oom_adjustment(getpid()), 1000);
    CHECK_EQ(SHELL_NUMBER("cat /proc/self/oom_score_adj"), own); /* The child has no such buffer. */
    ws_free(f.client, large);
    CHECK_EQ(oom_adjustment(getpid()), own);
    fixture_close(&f);
}

TEST(a_pool_that_is_smaller_than_its_cpus_is_not_pinned)
{
    NOT_WIDE();
    if (SHELL_NUMBER("nproc") < 2)
        test_skip("it needs two CPUs");
    const struct daemon daemon = daemon_start(.workers = 1);
    const Wsd__Status *status = daemon_status(daemon.socket);
    CHECK(!status->workers[0]->has_cpu);
    CHECK_HAS(status->unpinned, "allow the daemon only as many");
    daemon_stop(&daemon);
}

TEST(an_activated_daemon_with_a_bad_file_names_the_line_to_its_client_and_its_supervisor)
{
    file_write("conf", "\nwrokers = 1\n");
    CLEANUP(closep) const int notices = notices_open();
    const char *socket = test_format("%s/socket", test_folder());
    const pid_t pid = process_fork();
    if (pid == 0) {
        execlp("bash", "bash", "-c",
               "exec systemd-socket-activate -E NOTIFY_SOCKET -l $PWD/socket " WSD
               " --config conf 2>log",
               NULL);
        _exit(127);
    }
    CHECK_SOON(access("log", F_OK) == 0 && strstr(file_read("log"), "Listening"));
    CHECK_FAILS(ws_connect(socket, &(ws_client *){ NULL }), -EINVAL, "conf:2: 'wrokers'");
    notices_expect(notices, "conf:2: 'wrokers'");
    CHECK_EQ(process_wait(pid), 78);
}

/* No two of the results can be combined until the end. In quadratic time this would not finish. */
TEST(batches_whose_indices_have_gaps_take_linear_time)
{
    enum {
        FRAME = 4000
    };
    compile_c("a.so", "",
              "static int f(ws_task *t) { ++*(int64_t *)ws_result(t); return 0; }\n"
              "WS_MODULE({ .name = \"f\", .each = f, .result_size = 8, .combine = ws_sum_i64 });");
    const struct daemon daemon = daemon_start(.workers = 2);
    struct dial *raw = raw_greet(daemon.socket, 0);
    static Wsd__Job jobs[FRAME], *pointers[FRAME];
    Wsd__Range empty = WSD__RANGE__INIT, *ranges[] = { &empty, &empty };
    Wsd__Submit submit = WSD__SUBMIT__INIT;
    submit.jobs = pointers;
    submit.n_jobs = 1;
    wsd__job__init(pointers[0] = &jobs[0]);
    WIRE_SET(&jobs[0], callback, raw_load(raw, "a.so")->callbacks[0]->id);
    WIRE_SET(&jobs[0], name, 1);
    CHECK_EQ(raw_call(raw, REQUEST(SUBMIT, submit, &submit), -1)->status, 0);

    const int64_t count = (test_is_quick() ? 3 : 75) * FRAME;
    for (int64_t first = 0; first < count; first += FRAME) {
        for (submit.n_jobs = 0; submit.n_jobs < FRAME; submit.n_jobs++) {
            Wsd__Job *job = pointers[submit.n_jobs] = &jobs[submit.n_jobs];
            const int64_t number = first + (int64_t)submit.n_jobs;
            wsd__job__init(job);
            WIRE_SET(job, stream, 1);
            WIRE_SET(job, name, (uint64_t)(2 + 10 * number));
            WIRE_SET(job, begin, 2 * (number * 7919 % count));
            WIRE_SET(job, end, job->begin + 1);
            job->ranges = ranges;
            job->n_ranges = 2;
        }
        raw_send(raw, REQUEST(SUBMIT, submit, &submit), -1);
        for (int i = 0; i <= FRAME; i++)
            CHECK_EQ(raw_receive(raw)->status, 0);
    }
    Wsd__JobName name = WSD__JOB_NAME__INIT;
    WIRE_SET(&name, name, 1);
    CHECK_EQ(raw_call(raw, REQUEST(FINISH, finish, &name), -1)->status, 0);
    CHECK(memcmp(raw_receive(raw)->completion->result.data, &count, sizeof count) == 0);
    daemon_stop(&daemon);
}
