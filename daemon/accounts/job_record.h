/*
 * What is known of a job that the client has named, so that it can be cancelled, asked about and
 * waited for by other jobs. A name's low 32 bits are a place, which the client chooses; the next
 * name in that place takes it over. So nothing has to be released, by a message that a ring could
 * overtake.
 *
 * All of this is under the account's lock. A promise that has been kept no longer changes.
 */
#pragma once

#include "common/base/list.h"
#include "common/runtime/work.h"
#include "daemon/accounts/quota.h"
#include "proto/shm/records.h"

struct promise {
    uint32_t references;
    uint64_t name;
    /* A job in the ring may be named over the socket before a worker has taken it. */
    enum {
        PROMISE_AWAITED,
        PROMISE_MADE,
        PROMISE_KEPT
    } state;
    bool cancelled;    /* While it was awaited. */
    struct job *job;   /* While it is made. */
    struct list edges; /* Of the jobs that wait for it. */

    int status;
    char *message;
    struct segment *result;
    size_t result_size;
    uint64_t done;
    struct records spill;

    struct quota *quota;
    uint64_t charged;
};

struct promises {
    struct promise **places;
    uint32_t room;
    struct quota *quota;
};

void promises_clear(struct promises *promises);

/* Borrows the promise of that name, or gives NULL. */
struct promise *promises_find(const struct promises *promises, uint64_t name);

/* Borrows a new, awaited promise, which takes over the name's place. */
int promises_add(struct promises *promises, uint64_t name, struct promise **out,
                 struct error *error);

/* Whether a batch has output here that the client has yet to read. */
bool promises_have_spill(const struct promises *promises);

void promises_remove(struct promises *promises, uint64_t name);

struct promise *promise_ref(struct promise *promise);
void promise_unref(struct promise *promise);

/* Brings the quota up to date with what the promise holds. */
void promise_recharge(struct promise *promise);
