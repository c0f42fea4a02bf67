/*
 * Jobs of every kind, at random, whose answers are known. They do not check, so any thread may run
 * them.
 */
#pragma once

#include "tests/support/model.h"

/* One thread's callbacks and buffers. */
struct trials {
    ws_client *client;
    uint64_t seed;
    ws_callback_id increment, compose, leaves_nested, relay, weigh, hog_loop, misbehave_in_fork;
    struct probe *probe;
    uint32_t *items;
};

/* From a trial whose answer is wrong, or that ran something twice. */
#define TRIAL_WRONG 1000

int trials_init(struct trials *trials, ws_client *client, uint64_t seed);
int trials_init_local(struct trials *trials, ws_client *client, uint64_t seed);

/*
 * Returns 0 for a right answer, or else TRIAL_WRONG or the status that the job should not have had.
 */
int trials_run_one(struct trials *trials);

/* A job that crashes or has to be stopped by force. Returns 0 if it fails as it should. */
int trials_run_wreck(struct trials *trials);
