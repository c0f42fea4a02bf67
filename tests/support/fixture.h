/* A daemon with a client on it, and jobs for the callbacks of tests/modules/callbacks.c. */
#pragma once

#include <ws/client.h>

#include "tests/modules/callbacks.h"
#include "tests/support/daemon.h"

#define CALLBACKS BUILT("tests/modules/.libs/callbacks.so")

/* The worker counts at which results must be the same. */
#define for_each_pool_size(workers)                                                                \
    for (unsigned(workers) = daemon_is_wide() ? WIDE_WORKERS : 1;                                  \
         (workers) <= 8 || (workers) == WIDE_WORKERS; (workers) *= (workers) == 2 ? 4 : 2)

#define CHECK_FAILS(call, status, words) (CHECK_EQ(call, status), CHECK_HAS(ws_last_error(), words))

struct fixture {
    struct daemon daemon;
    ws_client *client;
    ws_callback_id tally_id;
    struct tally *tally;
    ws_range tally_range;
};

/* A client of a daemon that runs already. It is for the caller to disconnect. */
struct fixture fixture_join(const struct daemon *daemon);

/* Starts a daemon too. Closing checks that the client still works, and stops the daemon. */
struct fixture fixture_open(unsigned workers);
void fixture_close(struct fixture *fixture);

/* Loads the module into this process for good, and makes its entry a local callback. */
int resolve_locally(ws_client *client, const char *module, const char *name, ws_callback_id *out);

/* With WSD_TEST_LOCAL set, this and the fixtures resolve callbacks locally. */
int resolve_as_configured(ws_client *client, const char *module, const char *name,
                          ws_callback_id *out);
bool callbacks_are_local(void);

/* For a test about what the daemon does to the jobs that it runs. */
#define NOT_LOCAL()                                                                                \
    if (callbacks_are_local())                                                                     \
    test_leave_out()

ws_callback_id fixture_resolve(const struct fixture *fixture, const char *name);
void *fixture_alloc(const struct fixture *fixture, size_t size);

/* Clears the tally, and returns a job that counts into it. The fixture must stay where it is. */
ws_job fixture_job(struct fixture *fixture, int64_t begin, int64_t end);

/* Runs a loop that ends only once every seat has a thread that has entered a chunk of it. */
void fixture_run_on_every_worker(struct fixture *fixture);

/* Starts a job of one index that stays in its callback until fixture_open_gate(). */
ws_future *fixture_submit_gated(struct fixture *fixture);
void fixture_open_gate(const struct fixture *fixture);

/* Connects, adds up [0, 1000000) and disconnects. It does not check, so any process may call it. */
bool sum_is_right(const char *socket);

/* What $WSD_MODE allows. */
bool mode_has_ring(void);
bool mode_lets_caller_help(void);
bool mode_is_inline(void);
