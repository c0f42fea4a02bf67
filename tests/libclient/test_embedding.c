/* The library in a program that closes descriptors, cancels threads, forks, or has tight limits. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/support/model.h"
#include "tests/support/visit.h"

#define MEBIBYTE ((size_t)1 << 20)

/* Adds one to each item in the pool, and returns the job's status. */
static int increment(ws_client *client, ws_range range)
{
    ws_job job = WS_JOB(.end = (int64_t)(range.size / sizeof(uint32_t)), .ranges = &range,
                        .range_count = 1, .flags = WS_OFFLOAD);
    const int r = ws_resolve(client, CALLBACKS, "increment", &job.callback);
    return r ? r : ws_parallel_for(client, &job);
}

static bool works(ws_client *client)
{
    uint32_t *item = ws_alloc(client, sizeof *item);
    const bool is_right = item && increment(client, WS_RANGE(item, 1)) == 0 && *item == 1;
    ws_free(client, item);
    return is_right;
}

static void run_without_standard_streams(struct fixture *f)
{
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    ws_client *client;
    NEED(ws_connect(f->daemon.socket, &client) == 0 && works(client));
    NEED(ws_completion_fd(client) > 2 && ws_alloc_flags(client, 1, WS_INHERIT));
    for (int fd = 0; fd < 3; fd++)
        NEED(fcntl(fd, F_GETFD) < 0);
}

TEST(no_descriptor_of_the_librarys_takes_the_place_of_a_closed_standard_stream)
{
    struct fixture f = fixture_open(1);
    IN_CHILD()
        run_without_standard_streams(&f);
    fixture_close(&f);
}

/* Closes every descriptor from 3 on, and opens one file under all those numbers. */
static void replace_descriptors(void)
{
    closefrom(3);
    NEED(open("own", O_RDWR | O_CREAT | O_TRUNC, 0600) == 3);
    for (int fd = 4; fd < 40; fd++)
        NEED(dup(3) == fd);
}

static void need_own_descriptors_untouched(void)
{
    for (int fd = 3; fd < 40; fd++)
        NEED(lseek(fd, 0, SEEK_END) == 0);
}

static uint32_t *inherited;

static void daemonize(struct fixture *f)
{
    replace_descriptors();
    NEED(works(f->client));
    NEED(increment(f->client, WS_RANGE(inherited, 1)) == -EBADF &&
         strstr(ws_last_error(), "closed"));
    ws_disconnect(f->client);
    need_own_descriptors_untouched();
}

static void close_descriptors_without_forking(struct fixture *f)
{
    ws_client *client;
    NEED(ws_connect(f->daemon.socket, &client) == 0 && works(client));
    uint32_t *old = ws_alloc(client, sizeof *old);
    NEED(ws_completion_fd(client) > 2);
    replace_descriptors();
    /* This has to use the socket, and so finds it gone. */
    NEED(ws_resolve(client, MODEL, "weigh", &(ws_callback_id){ 0 }) == 0);
    NEED(increment(client, WS_RANGE(old, 1)) == -EBADF && works(client));
    ws_disconnect(client);
    need_own_descriptors_untouched();
}

TEST(descriptors_that_the_program_has_closed_are_neither_used_nor_closed_again)
{
    struct fixture f = fixture_open(1);
    CHECK((inherited = ws_alloc_flags(f.client, sizeof *inherited, WS_INHERIT)));
    IN_CHILD()
        daemonize(&f);
    IN_CHILD()
        close_descriptors_without_forking(&f);
    fixture_close(&f);
}

struct victim {
    struct model *model;
    ws_future *future;
    ws_job foreach;
    _Atomic int rounds;
};

static int give_and_block(void *state, ws_range *item)
{
    struct victim *victim = state;
    *item = WS_RANGE(victim, 0);
    while (++victim->rounds > 5)
        usleep(1000);
    return 1;
}

static void *keep_working(void *argument)
{
    for (struct victim *victim = argument; works(victim->model->client);)
        victim->rounds++;
    return NULL;
}

static void *wait_for_ever(void *argument)
{
    struct victim *victim = argument;
    victim->rounds = 6;
    ws_wait(victim->future, -1);
    return NULL;
}

static void *wait_for_any_for_ever(void *argument)
{
    struct victim *victim = argument;
    victim->rounds = 6;
    ws_wait_any(&victim->future, 1, -1, &(size_t){ 0 });
    return NULL;
}

static void *block_in_iterator(void *argument)
{
    struct victim *victim = argument;
    ws_parallel_foreach(victim->model->client, &victim->foreach, give_and_block, victim);
    return NULL;
}

TEST(a_thread_that_is_cancelled_in_a_call_ends_and_leaves_the_client_whole)
{
    if (test_has_sanitizer())
        test_skip("the sanitizers lose track of a stack that cancellation unwinds");
    void *(*const bodies[])(void *) = { keep_working, wait_for_ever, wait_for_any_for_ever,
                                        block_in_iterator };
    struct model m = model_open(2);
    ws_future *gated = fixture_submit_gated(&m.fixture);
    CHECK_EQ(ws_wait_any(&gated, 1, 0, &(size_t){ 0 }),
             -ETIMEDOUT); /* This adds a job of its own. */
    const uint64_t jobs = daemon_status(m.fixture.daemon.socket)->clients[0]->jobs_active;
    const ws_job foreach = WS_JOB(.callback = model_resolve(&m, "leaves_each"),
                                  .ranges = &m.probe_range, .range_count = 1);
    for (size_t round = 0; round < 5 * COUNT_OF(bodies); round++) {
        struct victim victim = { &m, gated, foreach, 0 };
        pthread_t thread;
        void *value;
        CHECK_EQ(pthread_create(&thread, NULL, bodies[round % COUNT_OF(bodies)], &victim), 0);
        CHECK_SOON(victim.rounds > 5);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &value) == 0);
        CHECK(value == PTHREAD_CANCELED && works(m.client));
        CHECK_SOON(daemon_status(m.fixture.daemon.socket)->clients[0]->jobs_active == jobs);
    }
    fixture_open_gate(&m.fixture);
    CHECK_EQ(model_finish(gated), 0);
    model_close(&m);
}

struct churn {
    const char *socket;
    _Atomic bool is_over, has_failed;
};

static void *keep_connecting(void *argument)
{
    for (struct churn *churn = argument; !churn->is_over;)
        churn->has_failed |= !sum_is_right(churn->socket);
    return NULL;
}

static void use_own_and_inherited_clients(struct fixture *f)
{
    NEED(works(f->client) && sum_is_right(f->daemon.socket));
}

TEST(a_fork_at_any_moment_of_another_threads_calls_harms_neither_process)
{
    if (test_has_sanitizer())
        test_skip("a sanitizer's own locks are not safe across fork()");
    struct fixture f = fixture_open(2);
    struct churn churn = { f.daemon.socket, false, false };
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, keep_connecting, &churn), 0);
    for (int round = 0; round < (test_is_quick() ? 30 : 200); round++)
        IN_CHILD()
            use_own_and_inherited_clients(&f);
    churn.is_over = true;
    pthread_join(thread, NULL);
    CHECK(!churn.has_failed);
    fixture_close(&f);
}

/* The dynamic loader holds its lock around a constructor, and the other thread's loads need it. */
TEST(a_constructor_of_the_programs_may_use_the_library_while_another_thread_does)
{
    struct fixture f = fixture_open(2);
    compile_c("extension.so", test_format("-DUSE=%p", (void *)sum_is_right),
              "int is_right; __attribute__((constructor)) static void c(void)"
              " { is_right = ((_Bool (*)(const char *))USE)(\"socket\"); }");
    struct churn churn = { f.daemon.socket, false, false };
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, keep_connecting, &churn), 0);
    for (int round = 0; round < (test_is_quick() ? 10 : 100); round++) {
        void *extension = dlopen("./extension.so", RTLD_NOW);
        CHECK(extension && *(int *)dlsym(extension, "is_right"));
        dlclose(extension);
    }
    churn.is_over = true;
    pthread_join(thread, NULL);
    CHECK(!churn.has_failed);
    fixture_close(&f);
}

/* Gives ten items, and forks before the last five. */
static int fork_midway(void *state, ws_range *item)
{
    pid_t *child = state;
    static int calls;
    *item = WS_RANGE(child, 1);
    if (++calls == 6)
        *child = process_fork();
    return calls <= 10;
}

TEST(a_child_that_returns_from_the_iterator_is_told_that_the_foreach_is_not_its_own)
{
    struct model m = model_open(2);
    const ws_job job = MODEL_JOB(&m, "leaves_each", 0);
    pid_t child = -1;
    const int status = ws_parallel_foreach(m.client, &job, fork_midway, &child);
    if (child == 0)
        _exit(status != -ECHILD || !works(m.client));
    CHECK(status == 0 && m.probe->total == 10);
    CHECK_EQ(process_wait(child), 0);
    model_close(&m);
}

static size_t measure_address_space(void)
{
    char text[32] = "";
    CLEANUP(closep) const int fd = open("/proc/self/statm", O_RDONLY);
    NEED(read(fd, text, sizeof text - 1) > 0);
    return strtoull(text, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void fill_address_space(struct fixture *f)
{
    static const size_t sizes[] = { 3900 * MEBIBYTE, 1300 * MEBIBYTE, 65 * MEBIBYTE,
                                    MEBIBYTE + 5000, 70000 };
    static void *buffers[60000];
    NEED(works(f->client));
    const size_t room = 4000 * MEBIBYTE, before = measure_address_space();
    NEED(setrlimit(RLIMIT_AS, &(struct rlimit){ before + room, before + room }) == 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t count = 0;
        while (count < COUNT_OF(buffers) && count * sizes[i] < room / 10 * 9)
            NEED((buffers[count++] = ws_alloc(f->client, sizes[i])));
        NEED(!ws_alloc(f->client, room) && errno == ENOMEM);
        while (count)
            ws_free(f->client, buffers[--count]);
        NEED(measure_address_space() < before + 100 * MEBIBYTE);
    }
}

TEST(buffers_of_any_size_fill_nine_tenths_of_a_limit_on_address_space_and_give_it_back)
{
    if (test_has_sanitizer())
        test_skip("a sanitizer cannot run under such a limit");
    struct fixture f = fixture_open(1);
    IN_CHILD()
        fill_address_space(&f);
    fixture_close(&f);
}

/* The limit is the usual 8 MiB, and does not hold for root. */
static void lock_memory(struct fixture *f)
{
    NEED(works(f->client) && mlockall(MCL_FUTURE) == 0);
    NEED(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 * MEBIBYTE, 8 * MEBIBYTE }) == 0);
    NEED(geteuid() != 0 || setuid(65534) == 0);
    for (int round = 0; round < 3; round++) {
        char *bytes = ws_alloc(f->client, 3 * MEBIBYTE);
        NEED(bytes && !bytes[0] && !bytes[3 * MEBIBYTE - 1]);
        ws_free(f->client, memset(bytes, 1, 3 * MEBIBYTE));
    }
    NEED(!ws_alloc(f->client, 9 * MEBIBYTE) && errno == ENOMEM &&
         strstr(ws_last_error(), "ulimit -l"));
}

TEST(locked_memory_is_zeroed_for_reuse_and_its_limit_is_named)
{
    struct rlimit limit;
    if (test_has_sanitizer() || getrlimit(RLIMIT_MEMLOCK, &limit) < 0 ||
        (limit.rlim_max < 8 * MEBIBYTE && geteuid() != 0))
        test_skip("it needs to lock 8 MiB, and no sanitizer");
    struct fixture f = fixture_open(1);
    IN_CHILD()
        lock_memory(&f);
    fixture_close(&f);
}

/* How many KiB of a process's buffers a core file would have. */
static int64_t count_dumped(pid_t pid)
{
    return SHELL_NUMBER("awk '/^[0-9a-f]+-/ { own = /wsd-buffers/ } /^Size:/ { size = $2 }"
                        " /^VmFlags:/ && own && !/ dd/ { sum += size } END { print sum + 0 }'"
                        " /proc/%d/smaps",
                        pid);
}

TEST(a_core_file_has_small_buffers_but_not_large_ones_nor_other_processes)
{
    struct fixture f = fixture_open(1);
    const int64_t small = count_dumped(getpid());
    fixture_alloc(&f, 10000 * MEBIBYTE);
    CHECK(small > 0 && count_dumped(getpid()) == small);
    CHECK_EQ(count_dumped(f.daemon.pid), 0);
    fixture_close(&f);
}

TEST(copied_ranges_that_would_overwrite_each_other_are_refused)
{
    const uint32_t both = WS_COPY_IN | WS_COPY_OUT;
    struct fixture f = fixture_open(2);
    char text[] = "abcdefgh", *shared = fixture_alloc(&f, 8);
    ws_range ranges[] = { WS_COPY_RANGE(text, 4, both), WS_COPY_RANGE(text + 3, 4, both) };
    const ws_job copy = WS_JOB(.callback = fixture_resolve(&f, "copy"), .end = 4, .ranges = ranges,
                               .range_count = 2);
    CHECK_FAILS(ws_parallel_for(f.client, &copy), -EINVAL, "overlaps another");

    /* An input is a snapshot, so it may overlap the output. */
    ranges[0].flags = WS_COPY_IN;
    CHECK(ws_parallel_for(f.client, &copy) == 0 && strcmp(text, "abcabcdh") == 0);

    ws_future *first;
    CHECK_EQ(ws_submit(f.client, &copy, &first), 0);
    CHECK_FAILS(ws_parallel_for(f.client, &copy), -EINVAL, "has not been waited for");
    CHECK_EQ(ws_wait(first, -1), 0);
    CHECK_EQ(ws_parallel_for(f.client, &copy), 0);
    ws_future_free(first);

    /* Each of two whole outputs is good until the next is waited for. */
    ranges[1].flags = WS_COPY_OUT;
    CHECK(ws_submit(f.client, &copy, &first) == 0 && ws_parallel_for(f.client, &copy) == 0);
    CHECK_EQ(model_finish(first), 0);

    /* The later of two such outputs is still protected once the earlier has been waited for. */
    ws_future *second;
    CHECK(ws_submit(f.client, &copy, &first) == 0 && ws_submit(f.client, &copy, &second) == 0);
    CHECK_EQ(model_finish(first), 0);
    ranges[1] = WS_COPY_RANGE(text + 4, 4, WS_COPY_OUT);
    CHECK_FAILS(ws_parallel_for(f.client, &copy), -EINVAL, "has not been waited for");
    CHECK_EQ(model_finish(second), 0);
    CHECK_EQ(ws_parallel_for(f.client, &copy), 0);

    ranges[0] = WS_COPY_RANGE(shared, 4, both);
    ranges[1] = WS_RANGE(shared + 2, 4);
    CHECK_FAILS(ws_parallel_for(f.client, &copy), -EINVAL, "overlaps range 1");
    fixture_close(&f);
}
