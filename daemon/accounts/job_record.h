/*
 * A job record is what the daemon knows of a job that the client has named, so that the job can be
 * cancelled, asked about and waited for by other jobs.
 *
 * A name's low 32 bits are a *place* in a table, which the client chooses. The next name with the
 * same place takes it over. So the client need not release names. A release would go over the
 * socket, and could arrive after a job in a ring had reused the place.
 *
 * All of this is under the account's lock. Once a record has ended, its outcome no longer changes.
 */
#pragma once

#include "common/runtime/job.h"
#include "daemon/accounts/quota.h"

struct job_record {
    uint32_t references;
    uint64_t name;
    bool cancelled;  /* Whether the job was cancelled while it was still expected. */
    struct job *job; /* The job, from its admission to its end. Otherwise NULL. */

    /* What later jobs wait for. Its outcome borrows the message and the result below. */
    struct predecessor end;
    char *message;
    struct accumulator *result;
    size_t result_size;
    uint64_t done;        /* The job's progress when it ended. */
    struct records spill; /* A batch's output that did not fit in its range. */

    struct quota *quota;
    uint64_t charged; /* The bytes that the quota has been charged for this record. */
};

/* Whether a client has sent some parts of an earlier daemon's result, but not yet the last. */
static inline bool job_record_is_restoring(const struct job_record *record)
{
    return record->result && !record->end.has_ended;
}

/*
 * Whether the record's job has yet to be admitted. Such records exist because a request on the
 * socket may name a job in the ring that no worker has taken yet.
 */
static inline bool job_record_is_expected(const struct job_record *record)
{
    return !record->job && !record->result && !record->end.has_ended;
}

/* One client's records, indexed by place. */
struct job_records {
    struct job_record **places;
    uint32_t room;
    struct quota *quota;
};

void job_records_clear(struct job_records *records);

/* Borrows the record of that name, or returns NULL. */
struct job_record *job_records_find(const struct job_records *records, uint64_t name);

/* Adds a record that expects its job, and lends it in *out. It takes over the name's place. */
int job_records_add(struct job_records *records, uint64_t name, struct job_record **out,
                    struct error *error);

/* Whether a batch has output here that the client has yet to read. */
bool job_records_have_spill(const struct job_records *records);

void job_records_remove(struct job_records *records, uint64_t name);

struct job_record *job_record_ref(struct job_record *record);
void job_record_unref(struct job_record *record);

/* Brings the quota up to date with the memory that the record holds. */
void job_record_update_charge(struct job_record *record);
