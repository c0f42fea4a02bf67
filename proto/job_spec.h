/*
 * A job as it crosses to the daemon, by either way in, and the rules that it must meet. The daemon
 * applies them because it trusts nobody; the library, so that nothing of a bad job runs in the
 * caller and a submission fails at once.
 */
#pragma once

#include <ws/module.h>

#include "proto/error.h"

#define JOB_OFFLOAD       0x1U
#define JOB_FIXED_SPLIT   0x2U
#define JOB_MAX_ARGS_SIZE 65536
#define JOB_MAX_ACTIVE    262144 /* Per client. */

struct range_ref {
    uint64_t buffer;
    uint64_t offset;
    uint64_t size;
};

struct job_spec {
    uint64_t callback;
    int64_t begin;
    int64_t end;
    int64_t min_grain;
    uint64_t flags;
    uint64_t args_size;
    uint64_t range_count;
    struct range_ref ranges[WS_MAX_RANGES];
};

/* Checks all but the ranges themselves. Once it passes, the spec's counts are within limits. */
int job_spec_check(const struct job_spec *spec, const ws_entry *entry, struct error *error);

/* Checks range `index`, which lies in the buffer of `buffer_size` bytes that begins at `start`. */
int job_spec_check_range(const struct job_spec *spec, const ws_entry *entry, size_t index,
                         uint64_t start, uint64_t buffer_size, bool readonly, struct error *error);

/* The job's status, and its words, for a callback that returned `value`, which is not 0. */
int job_status_of(int value, const ws_entry *entry, struct error *error);
