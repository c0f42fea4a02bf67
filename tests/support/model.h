/* A fixture with jobs for tests/modules/model.c and unruly.c. It works in WSD_MODE=inline too. */
#pragma once

#include "tests/modules/unruly.h"
#include "tests/support/fixture.h"

#define MODEL  BUILT("tests/modules/.libs/model.so")
#define UNRULY BUILT("tests/modules/.libs/unruly.so")

struct model {
    struct fixture fixture;
    ws_client *client;
    struct probe *probe;
    ws_range probe_range;
};

struct model model_join(const struct daemon *daemon);
struct model model_open(unsigned workers);
void model_close(struct model *model);

ws_callback_id model_resolve(const struct model *model, const char *name);

/* Sets the probe, and returns a job with that as its range. The model must stay where it is. */
#define MODEL_JOB(model, name, ...) model_job((model), (name), &(const struct probe){ __VA_ARGS__ })
ws_job model_job(struct model *model, const char *name, const struct probe *probe);

ws_future *model_submit(const struct model *model, ws_job job);

/* Waits for the future, frees it, and returns its status. */
int model_finish(ws_future *future);

/* For a test that needs callbacks to run beside the caller: it has nothing to show in that mode. */
#define NOT_INLINE()                                                                               \
    if (mode_is_inline())                                                                          \
    test_leave_out()
