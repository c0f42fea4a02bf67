/* What the real files call beyond the handshakes. A job's argument is its number. */
#include <string.h>

#include "common/base/memfd.h"
#include "common/runtime/finish.h"
#include "common/runtime/start.h"
#include "daemon/faults/module_env.h"
#include "daemon/jobs/admission.h"
#include "daemon/jobs/completion.h"
#include "daemon/pool/load_sample.h"
#include "daemon/workers/pool_host.h"
#include "tests/interleavings/checks/rig.h"

/* This and job_admit() count a job in the same order as the daemon's own code. */
static void run_job(struct task *task, struct worker *worker)
{
    struct pool_job *job = CONTAINER_OF(task, struct pool_job, base.start);
    rig->seat_users[worker->seat]++;
    tally_add(&rig->begun);
    tally_await(&rig->begun, rig->quorum);

    int result = ~*(int *)job->args;
    atomic_fetch_sub(&job->flow->jobs_active, 1);
    job->reply.ended(job->reply.context,
                     &(struct job_outcome){ .result = { .data = &result, .size = sizeof result } });
    expect(!tally_read(&rig->has_left));
    account_end_job(job->account);
}

int job_admit(struct pool *pool, struct account *account, const struct job_request *request,
              struct pool_job **out, struct error *error)
{
    (void)error;
    struct pool_job *job = *out = model_allocate(sizeof *job);
    job->base.start.run = run_job;
    job->base.owner = &job->base;
    job->base.routine = request->routine;
    job->pool = pool;
    job->account = account;
    job->flow = &account->flows[request->spec->rank];
    job->reply = request->reply;
    if (!request->routine) { /* It is no loan. */
        job->args = memcpy(model_allocate(sizeof(int)), request->args, sizeof(int));
        expect(tally_add(&rig->owners[*(int *)job->args]) == 1);
    }

    account_begin_job(account);
    atomic_fetch_add(&job->flow->jobs_active, 1);
    return pool_watch(pool, job->flow);
}

void job_discard(struct pool_job *job)
{
    atomic_fetch_sub(&job->flow->jobs_active, 1);
    account_end_job(job->account);
    model_release(job);
}

bool job_end_strand(struct job *job, struct worker *worker)
{
    (void)worker;
    job_discard(CONTAINER_OF(job, struct pool_job, base));
    return true;
}

static bool unwatch(struct flow *flow, void *context)
{
    (void)context;
    return flow_unwatch_ring(flow);
}

/* This unwatches a ring at any time, where the real one waits for the ring to have been idle. */
void load_sample_if_due(struct pool *pool, struct watch_view **held, uint64_t now)
{
    (void)held, (void)now;
    if (model_choose(3) == 0)
        watch_prune(&pool->watch, unwatch, NULL);
}

const struct host *pool_host(void)
{
    return NULL;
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

bool job_launch(struct pool_job *job)
{
    return job;
}

uint64_t meter_read(struct meter *meter, struct pool_job *job, uint64_t now)
{
    (void)meter, (void)job, (void)now;
    return 0;
}

void guard_init_worker(struct guard *guard)
{
    (void)guard;
}

void fault_contain(struct guard *guard)
{
    (void)guard;
}

void module_env_enter(struct module_env *module, struct worker *worker)
{
    (void)module, (void)worker;
}

void fault_claim_thread(void)
{
}
