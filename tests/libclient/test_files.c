/* Memory that is not the library's own: files and memfds that jobs write, and exported buffers. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>

#include "tests/support/model.h"

#define ITEMS 4096
#define SIZE  (ITEMS * sizeof(uint32_t))

static int increment(const struct fixture *f, ws_range range)
{
    return ws_parallel_for(f->client,
                           &WS_JOB(.callback = fixture_resolve(f, "increment"),
                                   .end = (int64_t)(range.size / sizeof(uint32_t)),
                                   .ranges = &range, .range_count = 1, .flags = WS_OFFLOAD));
}

static int sized(int fd, size_t size)
{
    CHECK(fd >= 0 && ftruncate(fd, (off_t)size) == 0);
    return fd;
}

static uint32_t read_last_item(int fd)
{
    uint32_t item = 0;
    CHECK_EQ(pread(fd, &item, sizeof item, SIZE - sizeof item), sizeof item);
    return item;
}

TEST(a_job_changes_a_file_or_a_foreign_memfd_in_place)
{
    struct fixture f = fixture_open(2);
    const int fds[] = { sized(open("data", O_RDWR | O_CREAT, 0600), SIZE),
                        sized(memfd_create("foreign", 0), SIZE) };
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        ws_range range;
        CHECK_EQ(ws_map_fd(f.client, fds[i], &range), 0);
        CHECK_EQ(range.size, SIZE);
        ((uint32_t *)range.data)[ITEMS - 1] = 41;
        CHECK_EQ(increment(&f, range), 0);
        ws_free(f.client, range.data);
        CHECK_EQ(read_last_item(fds[i]), 42);
        close(fds[i]);
    }

    ws_range range;
    CLEANUP(closep) const int readonly = open("data", O_RDONLY), folder = open(".", O_RDONLY);
    CHECK_FAILS(ws_map_fd(f.client, readonly, &range), -EACCES, "O_RDWR");
    CHECK_FAILS(ws_map_fd(f.client, folder, &range), -EINVAL, "regular file");
    CLEANUP(closep) const int empty = open("empty", O_RDWR | O_CREAT, 0600);
    CHECK(ws_map_fd(f.client, empty, &range) == 0 && !range.data && !range.size);
    fixture_close(&f);
}

TEST(a_file_that_shrinks_fails_only_its_job)
{
    NOT_INLINE();
    struct fixture f = fixture_open(2);
    CLEANUP(closep) const int fd = sized(open("data", O_RDWR | O_CREAT, 0600), SIZE);
    ws_range range;
    CHECK_EQ(ws_map_fd(f.client, fd, &range), 0);
    sized(fd, 0);
    CHECK_FAILS(increment(&f, range), -EFAULT, "a mapped file may have shrunk");
    fixture_close(&f);
}

TEST(another_process_runs_jobs_on_an_exported_buffer)
{
    struct fixture f = fixture_open(2);
    uint32_t *items = ws_alloc_flags(f.client, SIZE, WS_EXPORT);
    CHECK(items);
    CLEANUP(closep) const int fd = ws_export_fd(f.client, items);
    CHECK(fd >= 0 && fcntl(fd, F_GETFD) == FD_CLOEXEC);
    CHECK_FAILS(ws_export_fd(f.client, items + 1), -EINVAL, "not the start");
    CHECK_FAILS(ws_export_fd(f.client, f.tally), -EINVAL, "WS_EXPORT");
    CHECK_EQ(increment(&f, WS_RANGE(items, ITEMS)), 0);
    IN_CHILD() {
        ws_client *other;
        ws_range range;
        ws_job job = WS_JOB(.end = ITEMS, .ranges = &range, .range_count = 1, .flags = WS_OFFLOAD);
        NEED(ws_connect(f.daemon.socket, &other) == 0 && ws_map_fd(other, fd, &range) == 0);
        NEED(ws_resolve(other, CALLBACKS, "increment", &job.callback) == 0);
        NEED(ws_parallel_for(other, &job) == 0 && ftruncate(fd, 0) < 0);
    }
    CHECK(items[0] == 2 && items[ITEMS - 1] == 2);
    ws_free(f.client, items);
    CHECK_EQ(read_last_item(fd), 2);
    fixture_close(&f);
}

static void restore_limit(void *limit)
{
    setrlimit(RLIMIT_NOFILE, limit);
}

TEST(ten_thousand_files_fit_in_1024_descriptors_and_outlast_the_daemon)
{
    NOT_INLINE();
    static struct rlimit before;
    static ws_range ranges[10000];
    const size_t count = test_is_quick() ? 1500 : COUNT_OF(ranges), last = count - 1;
    struct fixture f = fixture_open(1);
    getrlimit(RLIMIT_NOFILE, &before);
    test_defer(restore_limit, &before);
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, before.rlim_max }), 0);
    char name[32];
    for (size_t i = 0; i < count; i++) {
        snprintf(name, sizeof name, "%zu", i);
        CLEANUP(closep) const int fd = sized(open(name, O_RDWR | O_CREAT, 0600), sizeof(uint32_t));
        CHECK_EQ((i % 2 ? ws_map_fd : ws_map_file)(f.client, fd, &ranges[i]), 0);
    }
    CHECK(count_open_files(getpid()) < 520);
    CHECK_EQ(increment(&f, ranges[last]), 0);

    /* The first files kept their descriptors. The rest are found again by their paths. */
    CHECK_SHELL(0, "rm 1 && cp %zu copy && mv copy %zu", last - 2, last - 2);
    daemon_stop(&f.daemon);
    f.daemon = daemon_start(.workers = 1);
    CHECK(increment(&f, ranges[1]) == 0 && increment(&f, ranges[last]) == 0);
    CHECK_EQ(*(uint32_t *)ranges[last].data, 2);
    CHECK_FAILS(increment(&f, ranges[last - 2]), -EBADF, "has been moved or replaced");
    fixture_close(&f);
}
