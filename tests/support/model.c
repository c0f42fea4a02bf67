#include "tests/support/model.h"

struct model model_join(const struct daemon *daemon)
{
    struct model model = { .fixture = fixture_join(daemon) };
    model.client = model.fixture.client;
    model.probe = fixture_alloc(&model.fixture, sizeof *model.probe);
    model.probe_range = WS_RANGE(model.probe, 1);
    return model;
}

struct model model_open(unsigned workers)
{
    const struct daemon daemon = daemon_start(.workers = workers);
    return model_join(&daemon);
}

void model_close(struct model *model)
{
    fixture_close(&model->fixture);
}

ws_callback_id model_resolve(const struct model *model, const char *name)
{
    ws_callback_id id = 0;
    if (resolve_as_configured(model->client, MODEL, name, &id) != 0)
        CHECK_EQ(resolve_as_configured(model->client, UNRULY, name, &id), 0);
    return id;
}

ws_job model_job(struct model *model, const char *name, const struct probe *probe)
{
    memcpy(model->probe, probe, sizeof *probe);
    return WS_JOB(.callback = model_resolve(model, name), .end = probe->count,
                  .ranges = &model->probe_range, .range_count = 1);
}

ws_future *model_submit(const struct model *model, ws_job job)
{
    ws_future *future = NULL;
    CHECK_EQ(ws_submit(model->client, &job, &future), 0);
    return future;
}

int model_finish(ws_future *future)
{
    const int status = ws_wait(future, -1);
    ws_future_free(future);
    return status;
}
