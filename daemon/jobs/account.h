/*
 * What the pool knows of one client: the buffers and callbacks that its jobs may name, its channel,
 * and what it has used. Every job holds a reference, so the account outlives the connection.
 */
#pragma once

#include <pthread.h>

#include "daemon/jobs/promise.h"
#include "proto/layout.h"
#include "proto/table.h"

struct buffer {
    _Atomic uint32_t references;
    bool readonly;
    void *data;
    size_t size;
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
    _Atomic uint32_t references;
    const struct account_hooks *hooks;
    /* Set once, by the control thread. Jobs stop at their next chunk. */
    _Atomic bool closed;
    _Atomic bool drained;
    /* NULL for a client that uses only the socket. Constant once the account is watched. */
    struct channel *channel;

    /* The number of the next ring entry. Advanced by the worker that takes it. */
    _Atomic uint32_t ring_head;
    /* Raised before a job first reads `closed`, and lowered after its last callback. */
    _Atomic uint64_t jobs_active;
    _Atomic uint64_t jobs_dormant; /* Those of them that wait for no worker. Set under the lock. */
    /* Statistics, by any worker; relaxed. */
    _Atomic uint64_t jobs_done;
    _Atomic uint64_t cpu_ns;

    /* The control thread changes these under the lock, and so may read them without it. */
    pthread_mutex_t lock;
    struct table buffers;   /* Of struct buffer. */
    struct table callbacks; /* Of struct routine, which stay their module's. */
    uint64_t mapped_bytes;
    /* Under the lock, for any thread. */
    struct promises promises;
    struct list dormant; /* Of struct job. */
};

/* The caller gets the first reference. */
void account_init(struct account *account, const struct account_hooks *hooks);
void account_deinit(struct account *account);
struct account *account_ref(struct account *account);
void account_unref(struct account *account);

/* Bracket each job. The first returns how many were active before. */
uint64_t account_begin_job(struct account *account);
void account_end_job(struct account *account);

/* Has every job stop at its next chunk. */
void account_close(struct account *account);

/* Gives the account a channel, and returns a descriptor for the client to map; or -errno. */
int account_open_channel(struct account *account, struct error *error);

/* Maps `size` bytes of `fd`, unless the client could make a write to them fault. */
int account_add_buffer(struct account *account, int fd, uint64_t size, bool readonly, uint64_t *id,
                       struct error *error);
int account_remove_buffer(struct account *account, uint64_t id, struct error *error);
void account_remove_buffers(struct account *account);
int account_add_callback(struct account *account, struct routine *routine, uint64_t *id);

struct buffer *buffer_ref(struct buffer *buffer);
void buffer_unref(struct buffer *buffer);
