#include "tests/support/fixture.h"

#include <dlfcn.h>

#define SUM_END 1000000
#define SUM     UINT64_C(499999500000)

int resolve_locally(ws_client *client, const char *module, const char *name, ws_callback_id *out)
{
    void *handle = dlopen(module, RTLD_NOW);
    const ws_module_info *info = handle ? dlsym(handle, "ws_module") : NULL;
    for (uint32_t i = 0; info && i < info->entry_count; i++)
        if (strcmp(info->entries[i].name, name) == 0)
            return ws_resolve_local(client, &info->entries[i], out);
    return -ENOENT;
}

int resolve_as_configured(ws_client *client, const char *module, const char *name,
                          ws_callback_id *out)
{
    return (callbacks_are_local() ? resolve_locally : ws_resolve)(client, module, name, out);
}

ws_callback_id fixture_resolve(const struct fixture *fixture, const char *name)
{
    ws_callback_id id = 0;
    CHECK_EQ(resolve_as_configured(fixture->client, CALLBACKS, name, &id), 0);
    return id;
}

void *fixture_alloc(const struct fixture *fixture, size_t size)
{
    void *data = ws_alloc(fixture->client, size);
    CHECK(data);
    return data;
}

struct fixture fixture_join(const struct daemon *daemon)
{
    struct fixture fixture = { .daemon = *daemon };
    CHECK_EQ(ws_connect(daemon->socket, &fixture.client), 0);
    fixture.tally_id = fixture_resolve(&fixture, "tally");
    fixture.tally = fixture_alloc(&fixture, sizeof *fixture.tally);
    fixture.tally_range = WS_RANGE(fixture.tally, 1);
    return fixture;
}

struct fixture fixture_open(unsigned workers)
{
    const struct daemon daemon = daemon_start(.workers = workers);
    return fixture_join(&daemon);
}

void fixture_close(struct fixture *fixture)
{
    ws_job job = fixture_job(fixture, 0, SUM_END);
    job.flags = WS_OFFLOAD;
    CHECK_EQ(ws_parallel_for(fixture->client, &job), 0);
    CHECK_EQ(fixture->tally->sum, SUM);
    ws_disconnect(fixture->client);
    daemon_stop(&fixture->daemon);
}

ws_job fixture_job(struct fixture *fixture, int64_t begin, int64_t end)
{
    *fixture->tally = (struct tally){ .caller_tid = gettid() };
    return WS_JOB(.callback = fixture->tally_id, .begin = begin, .end = end,
                  .ranges = &fixture->tally_range, .range_count = 1);
}

void fixture_run_on_every_worker(struct fixture *fixture)
{
    const int workers = ws_worker_count(fixture->client);
    ws_job job = fixture_job(fixture, 0, workers);
    job.flags = WS_OFFLOAD | WS_FIXED_SPLIT;
    fixture->tally->quorum = (uint32_t)workers;
    CHECK_EQ(ws_parallel_for(fixture->client, &job), 0);
}

ws_future *fixture_submit_gated(struct fixture *fixture)
{
    const ws_job job = fixture_job(fixture, 0, 1);
    fixture->tally->quorum = 2;
    ws_future *future = NULL;
    CHECK_EQ(ws_submit(fixture->client, &job, &future), 0);
    CHECK_SOON(fixture->tally->entered == 1);
    return future;
}

void fixture_open_gate(const struct fixture *fixture)
{
    fixture->tally->entered++;
}

bool sum_is_right(const char *socket)
{
    ws_client *client;
    ws_callback_id id;
    if (ws_connect(socket, &client))
        return false;
    struct tally *tally = ws_alloc(client, sizeof *tally);
    const ws_range range = WS_RANGE(tally, 1);
    const bool right =
        tally && ws_resolve(client, CALLBACKS, "tally", &id) == 0 &&
        ws_parallel_for(client, &WS_JOB(.callback = id, .end = SUM_END, .ranges = &range,
                                        .range_count = 1, .flags = WS_OFFLOAD)) == 0 &&
        tally->sum == SUM;
    ws_disconnect(client);
    return right;
}

bool callbacks_are_local(void)
{
    return getenv("WSD_TEST_LOCAL");
}

bool mode_has_ring(void)
{
    const char *mode = getenv("WSD_MODE");
    return !mode || strcmp(mode, "socket") != 0;
}

bool mode_lets_caller_help(void)
{
    const char *mode = getenv("WSD_MODE");
    return !mode || !*mode;
}

bool mode_is_inline(void)
{
    const char *mode = getenv("WSD_MODE");
    return mode && strcmp(mode, "inline") == 0;
}
