/*
 * What the pool knows of one client: the buffers and callbacks that its jobs may name, its channel,
 * and what it has used. Every job holds a reference, so the account outlives the connection.
 */
#pragma once

#include "common/base/table.h"
#include "daemon/accounts/flow.h"
#include "daemon/accounts/job_record.h"

struct buffer {
    _Atomic uint32_t references;
    bool readonly;
    /* A module's thread may still write to it, so nothing else may ever be mapped in its place. */
    _Atomic bool keeps_address;
    void *data;
    size_t size;
    struct quota *quota;
};

/* What one user's accounts have in common. It outlives them. */
struct user {
    struct quota quota;
    _Atomic uint64_t virtual_ns, flows_floor_ns; /* See shares.h. */
    _Atomic uint32_t evicted;                    /* The sum of its flows'. */
    uint32_t retired; /* Threads that its jobs have lost. The control thread's. */
};

/* Who a client is, for reports. Constant once it has a job. */
struct client_identity {
    uint64_t id;
    pid_t pid;
    uid_t uid;
    char name[64]; /* Printable. */
};

struct account;

/* Each is called once, in this order, by whichever thread brings it about. */
struct account_hooks {
    /* The account is closed, and none of its callbacks is running or will run. */
    void (*drained)(struct account *account);
    /* The last reference has gone. A worker in another client's callback may hold one for long. */
    void (*released)(struct account *account);
};

struct account {
    struct flow flows[RANK_COUNT];
    const struct account_hooks *hooks;
    struct user *user;
    struct client_identity identity;
    /* Set once, by the control thread. Jobs stop at their next chunk. */
    _Atomic bool closed;
    _Atomic bool drained;
    /*
     * If the daemon closed it, the reason, for the jobs that fail of that. Set once, just before.
     */
    _Atomic(const struct error *) why_closed;
    bool has_lost_a_thread; /* One stopped for good in its modules' code. The control thread's. */
    /* NULL for a client that uses only the socket. Constant once a flow is watched. */
    struct channel *channel;

    alignas(CACHE_LINE) _Atomic uint32_t references;
    /* Raised before a job first reads `closed`, and lowered after its last callback. */
    _Atomic uint64_t jobs_active;
    struct quota quota;
    /* Statistics, by any worker; relaxed. */
    _Atomic uint64_t jobs_done;
    _Atomic uint64_t cpu_ns;

    /* The control thread changes these under the lock, and so may read them without it. */
    pthread_mutex_t lock;
    struct table buffers;   /* Of struct buffer. */
    struct table callbacks; /* Of struct routine, which stay their module's. */
    /* Under the lock, for any thread. */
    struct job_records records;
    struct list jobs, deferred; /* Of struct job: all that have not ended, and some of those. */
    uint64_t last_job_number;
    uint32_t open_streams;
};

static inline struct account *account_of(const struct flow *flow)
{
    return CONTAINER_OF(flow - flow->rank, struct account, flows);
}

/* Whether any of its rings has a job that no worker has taken. */
static inline bool account_has_backlog(const struct account *account)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (flow_has_backlog(&account->flows[rank]))
            return true;
    return false;
}

/* The caller gets the first reference. */
void account_init(struct account *account, struct user *user, const struct account_hooks *hooks);
void account_deinit(struct account *account);
struct account *account_ref(struct account *account);
void account_unref(struct account *account);

/* Bracket each job. */
void account_begin_job(struct account *account);
void account_end_job(struct account *account);

/* Has every job stop at its next chunk. */
void account_close(struct account *account);

/* Once it has drained: lets go of its buffers and names, since it may itself never be freed. */
void account_empty(struct account *account);

/* Sets keeps_address in all of its buffers. For the control thread. */
void account_keep_addresses(struct account *account);

/* Gives the account a channel, and returns a descriptor for the client to map; or -errno. */
int account_open_channel(struct account *account, struct error *error);

/* Maps `size` bytes of `fd`, unless the client could make a write to them fault. */
int account_add_buffer(struct account *account, int fd, uint64_t size, bool readonly, uint64_t *id,
                       struct error *error);
int account_remove_buffer(struct account *account, uint64_t id, struct error *error);
int account_add_callback(struct account *account, struct routine *routine, uint64_t *id);

struct buffer *buffer_ref(struct buffer *buffer);
void buffer_unref(struct buffer *buffer);
