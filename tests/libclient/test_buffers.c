/* Shared memory: allocating it, giving it back, and mapping files. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/support/fixture.h"

#define MEBIBYTE ((size_t)1 << 20)

static const Wsd__ClientStatus *status_of(const struct fixture *f)
{
    return daemon_status(f->daemon.socket)->clients[0];
}

/* For shared memory, this counts the pages that exist, whoever has them mapped. */
static size_t count_pages(void *data, size_t size)
{
    const size_t pages = size / (size_t)sysconf(_SC_PAGESIZE);
    CLEANUP(freep) unsigned char *present = malloc(pages);
    CHECK(present && mincore(data, size, present) == 0);
    size_t count = 0;
    for (size_t i = 0; i < pages; i++)
        count += present[i] & 1;
    return count;
}

static int increment(const struct fixture *f, ws_callback_id id, uint32_t *items, size_t count)
{
    const ws_range range = WS_RANGE(items, count);
    return ws_parallel_for(f->client,
                           &WS_JOB(.callback = id, .end = (int64_t)count, .ranges = &range,
                                   .range_count = 1, .flags = WS_OFFLOAD));
}

TEST(buffers_are_zeroed_aligned_and_apart)
{
    struct fixture f = fixture_open(1);
    ws_range live[200] = { 0 };
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        const size_t index = test_random(&seed, COUNT_OF(live));
        const uint8_t mark = (uint8_t)(index + 1);
        uint8_t *bytes = live[index].data;
        for (size_t i = 0; i < live[index].size; i++)
            CHECK(bytes[i] == mark);
        ws_free(f.client, bytes);

        const size_t size = test_random(&seed, 1U << test_random(&seed, 16));
        bytes = fixture_alloc(&f, size);
        CHECK_EQ((uintptr_t)bytes % 64, 0);
        for (size_t i = 0; i < size; i++)
            CHECK(bytes[i] == 0);
        live[index] = WS_RANGE((uint8_t *)memset(bytes, mark, size), size);
    }
    fixture_close(&f);
}

static void restore_file_limit(void *limit)
{
    setrlimit(RLIMIT_NOFILE, limit);
}

TEST(ten_thousand_buffers_need_few_files)
{
    static struct rlimit limit;
    static uint32_t *buffers[10000];
    const struct daemon daemon = daemon_start(.workers = 2, .launcher = "prlimit --nofile=64");
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    test_defer(restore_file_limit, &limit);
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, limit.rlim_max }), 0);

    struct fixture f = fixture_join(&daemon);
    const ws_callback_id id = fixture_resolve(&f, "increment");
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = fixture_alloc(&f, 100 + 3 * i);
    for (size_t i = 0; i < COUNT_OF(buffers); i += 37) {
        CHECK_EQ(increment(&f, id, buffers[i], 25), 0);
        CHECK(buffers[i][0] == 1 && buffers[i][24] == 1);
    }
    CHECK(status_of(&f)->buffers < 12);

    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        ws_free(f.client, buffers[i]);
    CHECK_EQ(status_of(&f)->buffers, 2); /* The tally's arena, and one to spare. */
    fixture_close(&f);
}

TEST(a_large_buffer_needs_no_dev_shm_and_is_given_back)
{
    const size_t size = (test_is_quick() ? 80 : 256) * MEBIBYTE, count = size / sizeof(uint32_t);
    struct fixture f = fixture_open(2);
    uint32_t *items = fixture_alloc(&f, size);
    CHECK_EQ(count_pages(items, size), 0);
    CHECK_EQ(increment(&f, fixture_resolve(&f, "increment"), items, count), 0);
    CHECK(items[0] == 1 && items[count - 1] == 1 && count_pages(items, size) > 0);
    CHECK(!strstr(file_read(test_format("/proc/%d/maps", f.daemon.pid)), "/dev/shm"));
    const unsigned mappings = count_shared_mappings(getpid());
    ws_free(f.client, items);
    CHECK_EQ(count_shared_mappings(getpid()), mappings - 1);
    CHECK_SOON(status_of(&f)->mapped_bytes < size);

    /* The arena of a smaller one is kept for the next, without its pages. */
    char *bytes = memset(fixture_alloc(&f, 32 * MEBIBYTE), 1, 32 * MEBIBYTE);
    ws_free(f.client, bytes);
    CHECK_EQ(count_pages(bytes, 32 * MEBIBYTE), 0);
    fixture_close(&f);
}

TEST(small_buffers_give_their_pages_back)
{
    struct fixture f = fixture_open(1);
    char *buffers[4096];
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = memset(fixture_alloc(&f, 200), 1, 200);
    CHECK(count_pages(f.tally, 2 * MEBIBYTE) > 1);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        ws_free(f.client, buffers[i]);
    CHECK(count_pages(f.tally, 2 * MEBIBYTE) <= 1);
    fixture_close(&f);
}

TEST(impossible_sizes_and_stray_frees_are_harmless)
{
    struct fixture f = fixture_open(1);
    CHECK(!ws_alloc(f.client, SIZE_MAX) && errno == ENOMEM);
    CHECK(!ws_alloc(f.client, SIZE_MAX / 16) && errno == ENOMEM);
    CHECK_HAS(ws_last_error(), "bytes");

    char *twice = fixture_alloc(&f, 0);
    ws_free(f.client, twice);
    ws_free(f.client, twice);
    ws_free(f.client, NULL);
    ws_free(f.client, &f);
    ws_free(f.client, (char *)f.tally + 1);
    fixture_close(&f);
}

TEST(a_mapped_file_is_read_in_the_pool)
{
    struct fixture f = fixture_open(2);
    CHECK_SHELL(0, "seq 100000 >file");
    const int fd = open("file", O_RDONLY);
    ws_range ranges[2];
    CHECK_EQ(ws_map_file(f.client, fd, &ranges[0]), 0);
    close(fd);
    CHECK_EQ(ranges[0].size, 588895);
    ranges[1] = WS_RANGE((char *)fixture_alloc(&f, ranges[0].size + 1), ranges[0].size);
    CHECK_EQ(ws_parallel_for(f.client, &WS_JOB(.callback = fixture_resolve(&f, "copy"),
                                               .end = (int64_t)ranges[0].size, .ranges = ranges,
                                               .range_count = 2, .flags = WS_OFFLOAD)),
             0);
    CHECK(strcmp(ranges[1].data, file_read("file")) == 0);

    CHECK_EQ(status_of(&f)->buffers, 2);
    ws_free(f.client, ranges[0].data);
    CHECK_EQ(status_of(&f)->buffers, 1);
    fixture_close(&f);
}

static int map_path(const struct fixture *f, const char *path, int flags, ws_range *range)
{
    CLEANUP(closep) const int fd = open(path, flags);
    return ws_map_file(f->client, fd, range);
}

TEST(only_readable_regular_files_are_mapped)
{
    struct fixture f = fixture_open(1);
    ws_range range = { .size = 1 };
    file_write("empty", "");
    file_write("text", "text");
    CHECK_EQ(map_path(&f, "empty", O_RDONLY, &range), 0);
    CHECK(!range.data && !range.size);
    CHECK_FAILS(map_path(&f, "text", O_WRONLY, &range), -EACCES, "cannot map");
    CHECK_FAILS(map_path(&f, ".", O_RDONLY, &range), -EINVAL, "regular file");
    CHECK_FAILS(map_path(&f, "/proc/self/status", O_RDONLY, &range), -EINVAL, "its own size");
    CHECK_FAILS(map_path(&f, "missing", O_RDONLY, &range), -EBADF, "descriptor -1");
    fixture_close(&f);
}
