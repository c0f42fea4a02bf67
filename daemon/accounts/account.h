/*
 * What the pool knows of one client: the buffers and callbacks that its jobs may name, its channel,
 * and what it has used. Every job holds a reference, so the account outlives the connection.
 */
#pragma once

#include "common/base/table.h"
#include "daemon/accounts/flow.h"
#include "daemon/accounts/job_record.h"

/* A client's memory, mapped in the daemon. The account and each job that uses it refer to it. */
struct buffer {
    _Atomic uint32_t references;
    bool readonly;
    /*
     * Whether a module's thread may still write to the buffer, so that nothing else may ever be
     * mapped at its address. The control thread sets it, and whoever drops the last reference reads
     * it.
     */
    _Atomic bool keeps_address;
    void *data;
    size_t size;
    struct quota *quota;
};

/* A limit on the seats that a client or a user has at once. See workers/seat_limit.h. */
struct seat_quota {
    _Atomic uint32_t most; /* 0 means no limit. The control thread writes it. */
    _Atomic uint32_t used;
};

/* What a user of the usual weight pays, in virtual time, for this much real time. */
#define USUAL_USER_COST 1024

/* What one user's accounts have in common. It outlives the accounts. */
struct user {
    struct quota quota;
    /*
     * The user's virtual time, and the floor of its flows' times. Any thread writes them; see
     * shares.h.
     */
    _Atomic uint64_t virtual_ns, flows_floor_ns;
    /* Its cost, which the control thread sets from its weight. It only steers, so it is relaxed. */
    _Atomic uint32_t cost;
    struct seat_quota seats;
    /* How many of its flows were busy in the last load sample. The sampler writes it, relaxed. */
    _Atomic uint32_t busy_flows;
    /* The sum of its flows' `evicted` counts, written by the same threads. */
    _Atomic uint32_t evicted;
    /* How many threads its jobs have lost for good. Only the control thread uses it. */
    uint32_t retired;
};

/* Who a client is, for reports. It is constant once the client has a job. */
struct client_identity {
    uint64_t id;
    pid_t pid;
    uid_t uid;
    char name[64]; /* Made safe by text_printable(). */
};

struct account;

/* Each hook is called once, in this order, by whichever thread brings its event about. */
struct account_hooks {
    /* The account is closed, and none of its callbacks is running or will run. */
    void (*drained)(struct account *account);
    /*
     * The last reference has gone. That may be much later, since a worker that is in another
     * client's callback may hold one.
     */
    void (*released)(struct account *account);
};

struct account {
    struct flow flows[RANK_COUNT];
    const struct account_hooks *hooks;
    struct user *user;
    struct client_identity identity;
    /* Set once, by the control thread. Jobs then stop at their next chunk. See `jobs_active`. */
    _Atomic bool closed;
    /* Set once, by the thread that then calls the `drained` hook. */
    _Atomic bool drained;
    /*
     * Why the daemon dropped the client, or NULL. It becomes the message of the jobs that fail of
     * that. The control thread sets it once, just before `closed`.
     */
    _Atomic(const struct error *) why_closed;
    /* Whether a thread stopped for good in its modules' code. Only the control thread uses it. */
    bool has_lost_a_thread;
    /* NULL for a client that uses only the socket. It is constant once a flow is watched. */
    struct channel *channel;
    /*
     * Whether it is paused or its process is stopped; and whether that or any limit on seats
     * applies to it, so that other accounts cost one load. The control thread writes both.
     */
    _Atomic bool is_paused, is_limited;
    /* The same as the channel's part_of_users. The worker that samples the load writes it. */
    _Atomic uint32_t part_of_users;
    uint64_t created_ns;
    /* Whether it has loaded a module, and so may have jobs here. The control thread sets it. */
    _Atomic bool has_callbacks;

    alignas(CACHE_LINE) _Atomic uint32_t references;
    /*
     * How many jobs are under way. A job raises it before it first reads `closed`, and lowers it
     * after its last callback. account_close() sets `closed` and then reads this, so one of the two
     * sees the other.
     */
    _Atomic uint64_t jobs_active;
    /* How many of those, apart from loans, have been cancelled. It is written under `lock`. */
    _Atomic uint64_t jobs_cancelled;
    struct seat_quota seats;
    struct quota quota;
    _Atomic uint64_t jobs_done; /* Any thread adds to it. It orders nothing, so it is relaxed. */

    /* The control thread changes the two tables under this lock, and may read them without it. */
    pthread_mutex_t lock;
    struct table buffers;   /* Of struct buffer. */
    struct table callbacks; /* Of struct routine. Their modules own them. */
    /* Every thread needs the lock for the remaining fields. */
    struct job_records records;
    /* Of struct pool_job: all that have not ended, and those of them that are deferred. */
    struct list jobs, deferred;
    uint64_t last_job_number;
    uint32_t open_streams; /* How many of the deferred jobs are streams. */
};

static inline struct account *account_of(const struct flow *flow)
{
    return CONTAINER_OF(flow - flow->rank, struct account, flows);
}

/*
 * Whether the account gets no seat at all. A paused one gets seats while it has a job to stop, but
 * only for that job. See pool_job_is_held().
 */
static inline bool account_is_frozen(const struct account *account)
{
    return atomic_load(&account->is_paused) && !atomic_load(&account->jobs_cancelled) &&
           !atomic_load(&account->closed);
}

static inline bool seat_quota_has_room(const struct seat_quota *quota)
{
    const uint32_t most = atomic_load(&quota->most);
    return !most || atomic_load(&quota->used) < most;
}

/* Whether its limits allow the account a seat, once `leaving`, which may be NULL, gives one up. */
static inline bool account_may_have_seat(const struct account *account,
                                         const struct account *leaving)
{
    return !atomic_load(&account->is_limited) ||
           (!account_is_frozen(account) &&
            ((leaving && account == leaving) || seat_quota_has_room(&account->seats)) &&
            ((leaving && account->user == leaving->user) ||
             seat_quota_has_room(&account->user->seats)));
}

/* Whether a thread of the account is paused inside a callback. */
static inline bool account_has_paused_thread(const struct account *account)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (task_queue_has_task(&account->flows[rank].paused))
            return true;
    return false;
}

/* Whether any of the account's rings has a job that no worker has taken. */
static inline bool account_has_backlog(const struct account *account)
{
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (flow_has_backlog(&account->flows[rank]))
            return true;
    return false;
}

/* Initializes the account, and gives the caller the first reference. */
void account_init(struct account *account, struct user *user, const struct account_hooks *hooks);
void account_deinit(struct account *account);
struct account *account_ref(struct account *account);
void account_unref(struct account *account);

/* These two bracket each job. Ending the last job of a closed account calls the `drained` hook. */
void account_begin_job(struct account *account);
void account_end_job(struct account *account);

/* Closes the account, so that every job stops at its next chunk. */
void account_close(struct account *account);

/*
 * Releases the buffers and job records of an account that has drained. They do not wait for
 * account_deinit(), since the account itself may never be freed.
 */
void account_empty(struct account *account);

/* Sets keeps_address in all of the account's buffers. Only the control thread may call this. */
void account_keep_addresses(struct account *account);

/* Gives the account a channel, and returns a descriptor for the client to map; or -errno. */
int account_open_channel(struct account *account, struct error *error);

enum buffer_kind {
    BUFFER_SEALED, /* It is writable, and its file must be one that cannot shrink. */
    BUFFER_WRITABLE,
    BUFFER_READONLY,
};

/* Maps `size` bytes of `fd` as a new buffer. If the file shrinks, only callbacks can fault on it.
 */
int account_add_buffer(struct account *account, int fd, uint64_t size, enum buffer_kind kind,
                       uint64_t *id, struct error *error);
int account_remove_buffer(struct account *account, uint64_t id, struct error *error);
int account_add_callback(struct account *account, struct routine *routine, uint64_t *id);

struct buffer *buffer_ref(struct buffer *buffer);
void buffer_unref(struct buffer *buffer);
