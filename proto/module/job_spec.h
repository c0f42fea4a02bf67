/*
 * A job as it reaches the daemon, through a ring or the socket, and the rules that it must meet.
 * The daemon applies the rules because it trusts no client. The library applies them too, so that a
 * bad job fails at once and none of it runs in the caller.
 */
#pragma once

#include <ws/module.h>

#include "common/base/error.h"

#define JOB_OFFLOAD       0x1U
#define JOB_FIXED_SPLIT   0x2U
#define JOB_DETERMINISTIC 0x4U

/* The library sets these itself, on the parts of a foreach. docs/protocol.md explains them. */
#define JOB_MAY_END_EARLY 0x10000U
#define JOB_MAY_SUSPEND   0x20000U
#define JOB_RESUMES       0x40000U
#define JOB_FOREACH_FLAGS (JOB_MAY_END_EARLY | JOB_MAY_SUSPEND | JOB_RESUMES)

#define JOB_MAX_ARGS_SIZE   65536
#define JOB_MAX_RESULT_SIZE 4194304
#define JOB_MAX_AFTER       65536
#define JOB_MAX_PLACE       4194304 /* The most that a name's low 32 bits may be. */

/* A job's priority, plus one. */
enum rank {
    RANK_BATCH,
    RANK_NORMAL,
    RANK_URGENT,
    RANK_COUNT,
};

enum routine_kind {
    KIND_LOOP,
    KIND_EACH, /* Its job is a stream, which holds what a foreach's batches share. */
    KIND_TASK,
    /* These kinds have no callback of their own. A join only waits for other jobs. */
    KIND_JOIN,
    KIND_BATCH,
    KIND_LOAN, /* Its job lends a seat to a thread of the client. Only the daemon makes one. */
};

/*
 * One callback of a module. If the library knows it only from the daemon's description, its entry
 * has no function pointers.
 */
struct routine {
    ws_entry entry;
    enum routine_kind kind;
    bool reduces;
    bool is_local;   /* Whether it is from ws_resolve_local(), and so belongs to no module. */
    uint32_t traits; /* The traits of its module; see common/loader/traits.h. */
    /*
     * These two are set only in the daemon. `module` is what the client called the module, and
     * `env` is its module environment.
     */
    const char *module;
    void *env;
};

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
    uint64_t result_size;
    uint64_t max_workers;
    uint64_t rank;
    uint64_t name;   /* The job's name, or 0 if it has none. */
    uint64_t stream; /* For a batch, the name of its stream. Otherwise 0. */
    uint64_t range_count;
    struct range_ref ranges[WS_MAX_RANGES];
};

static inline uint64_t rank_of(int64_t priority)
{
    return (uint64_t)priority + RANK_NORMAL;
}

static inline int64_t priority_of(uint64_t rank)
{
    return (int64_t)(rank - RANK_NORMAL);
}

/* Returns the routine that stands in for a spec whose callback is 0: a batch's or a join's. */
const struct routine *routine_without_callback(const struct job_spec *spec);

static inline uint64_t job_spec_result_size(const struct job_spec *spec,
                                            const struct routine *routine)
{
    return spec->result_size ? spec->result_size : routine->entry.result_size;
}

int job_check_priority_and_grain(uint64_t rank, int64_t min_grain, struct error *error);

/* Checks all of a spec but its ranges. Once it passes, the spec's counts are within limits. */
int job_spec_check(const struct job_spec *spec, const struct routine *routine, uint64_t after_count,
                   struct error *error);

/* Checks range `index`, which lies in the buffer of `buffer_size` bytes that begins at `start`. */
int job_spec_check_range(const struct job_spec *spec, const struct routine *routine, size_t index,
                         uint64_t start, uint64_t buffer_size, bool readonly, struct error *error);
