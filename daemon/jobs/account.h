/*
 * What the pool knows of one client: the buffers and callbacks that its jobs may name, its channel,
 * and what it has used. Every job holds a reference, so the account outlives the connection.
 */
#pragma once

#include <pthread.h>

#include "proto/layout.h"
#include "proto/table.h"

struct buffer {
    _Atomic uint32_t references;
    bool readonly;
    void *data;
    size_t size;
};

struct account {
    _Atomic uint32_t references;
    /* Called by the thread that drops the last reference. */
    void (*release)(struct account *account);
    /* Set once, by the control thread. Jobs stop at their next chunk. */
    _Atomic bool closed;
    /* NULL for a client that uses only the socket. Constant once the account is watched. */
    struct channel *channel;

    /* The number of the next ring entry. Advanced by the worker that takes it. */
    _Atomic uint32_t ring_head;
    /* Raised before a job first reads `closed`, and lowered after its last callback. */
    _Atomic uint64_t jobs_active;
    /* Statistics, by any worker; relaxed. */
    _Atomic uint64_t jobs_done;
    _Atomic uint64_t cpu_ns;

    /* The control thread changes these under the lock, and so may read them without it. */
    pthread_mutex_t lock;
    struct table buffers;   /* Of struct buffer. */
    struct table callbacks; /* Of ws_entry, which stay their module's. */
    uint64_t mapped_bytes;
};

/* The caller gets the first reference. */
void account_init(struct account *account, void (*release)(struct account *account));
void account_deinit(struct account *account);
struct account *account_ref(struct account *account);
void account_unref(struct account *account);

/* Gives the account a channel, and returns a descriptor for the client to map; or -errno. */
int account_open_channel(struct account *account, struct error *error);

/* Maps `size` bytes of `fd`, unless the client could make a write to them fault. */
int account_add_buffer(struct account *account, int fd, uint64_t size, bool readonly, uint64_t *id,
                       struct error *error);
int account_remove_buffer(struct account *account, uint64_t id, struct error *error);
int account_add_callback(struct account *account, ws_entry *entry, uint64_t *id);

struct buffer *buffer_ref(struct buffer *buffer);
void buffer_unref(struct buffer *buffer);
