/* What the real files call beyond the handshakes. A job's argument is its number. */
#include <string.h>

#include "common/base/memfd.h"
#include "common/runtime/start.h"
#include "daemon/faults/fault.h"
#include "daemon/jobs/graph.h"
#include "daemon/jobs/ring.h"
#include "daemon/pool/load_sample.h"
#include "tests/interleavings/checks/rig.h"

/* This and start_job() count a job in the same order as daemon/jobs/job.c. */
int job_admit(struct pool *pool, struct account *account, const struct job_request *request,
              struct job **out, struct error *error)
{
    (void)error;
    struct job *job = *out = model_allocate(sizeof *job);
    job->start.run = request->run;
    job->account = account;
    job->flow = &account->flows[request->spec->rank];
    job->ended = request->ended;
    job->context = request->context;
    job->args = memcpy(model_allocate(sizeof(int)), request->args, sizeof(int));
    expect(tally_add(&rig->owners[*(int *)job->args]) == 1);

    account_begin_job(account);
    atomic_fetch_add(&job->flow->jobs_active, 1);
    return pool_watch(pool, job->flow);
}

void start_job(struct task *task, struct worker *worker)
{
    (void)worker;
    struct job *job = CONTAINER_OF(task, struct job, start);
    tally_add(&rig->begun);
    tally_await(&rig->begun, rig->quorum);

    int result = ~*(int *)job->args;
    atomic_fetch_sub(&job->flow->jobs_active, 1);
    job->ended(job->context,
               &(struct job_outcome){ .result = { .data = &result, .size = sizeof result } });
    expect(!tally_read(&rig->has_left));
    account_end_job(job->account);
}

static bool unwatch(struct flow *flow, void *context)
{
    (void)context;
    return ring_unwatch(flow);
}

/* At any time, where the real one waits for a ring to have been idle. */
void load_sample_if_due(struct pool *pool, struct worker_state *state, uint64_t now)
{
    (void)state, (void)now;
    if (model_choose(3) == 0)
        watch_prune(&pool->watch, unwatch, NULL);
}

void worker_state_release(struct worker_state *state)
{
    watch_release(&state->pool->watch, &state->view);
}

/* A descriptor is the distance of its memory from the rig. */
int memfd_new(const char *name, size_t size, struct error *error)
{
    (void)name, (void)error;
    return (int)((char *)model_allocate(size) - (char *)rig);
}

int memfd_map(int fd, size_t size, int protection, void **out, struct error *error)
{
    (void)size, (void)protection, (void)error;
    *out = (char *)rig + fd;
    return 0;
}

int wire_take_fd(struct wire_reader *reader)
{
    return reader->fds[reader->fd_count++];
}

bool graph_launch(struct job *job)
{
    return job;
}

void worker_state_end_eviction(struct worker_state *state)
{
    (void)state;
}

void fault_claim_thread(void)
{
}
