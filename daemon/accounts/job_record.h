/*
 * What is known of a job that the client has named, so that it can be cancelled, asked about and
 * waited for by other jobs. A name's low 32 bits are a place, which the client chooses; the next
 * name in that place takes it over. So nothing has to be released, by a message that a ring could
 * overtake.
 *
 * All of this is under the account's lock. A promise that has been kept no longer changes.
 */
#pragma once

#include "common/runtime/job.h"
#include "daemon/accounts/quota.h"

struct job_record {
    uint32_t references;
    uint64_t name;
    /* A job in the ring may be named over the socket before a worker has taken it. */
    enum {
        RECORD_EXPECTED,
        RECORD_ACTIVE,
        RECORD_ENDED
    } state;
    bool cancelled;  /* While it was awaited. */
    struct job *job; /* While it is made. */

    struct predecessor end; /* Its outcome borrows the message and the result. */
    char *message;
    struct accumulator *result;
    size_t result_size;
    uint64_t done;
    struct records spill;

    struct quota *quota;
    uint64_t charged;
};

struct job_records {
    struct job_record **places;
    uint32_t room;
    struct quota *quota;
};

void job_records_clear(struct job_records *records);

/* Borrows the promise of that name, or gives NULL. */
struct job_record *job_records_find(const struct job_records *records, uint64_t name);

/* Borrows a new, awaited promise, which takes over the name's place. */
int job_records_add(struct job_records *records, uint64_t name, struct job_record **out,
                    struct error *error);

/* Whether a batch has output here that the client has yet to read. */
bool job_records_have_spill(const struct job_records *records);

void job_records_remove(struct job_records *records, uint64_t name);

struct job_record *job_record_ref(struct job_record *record);
void job_record_unref(struct job_record *record);

/* Brings the quota up to date with what the promise holds. */
void job_record_recharge(struct job_record *record);
