/*
 * The words through which a client borrows seats. docs/loans.md has the argument, and numbers the
 * steps that comments cite. Every access is sequentially consistent unless its field says
 * otherwise.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/futex.h"
#include "common/base/util.h"
#include "proto/module/job_spec.h"

#define MAX_SEATS 4096
#define NO_SEAT   UINT32_MAX

/* The parts of a seat's word. The bits from LOAN_COUNT_ONE up count the seat's loans. */
enum loan_word {
    LOAN_NONE = 0,
    LOAN_READY = 1,
    LOAN_LENT = 2,
    LOAN_RECALLED = 3,
    LOAN_STATE_MASK = 3,
    LOAN_IS_OWN = 4, /* The client has granted this loan itself, since no daemon does. */
    LOAN_RANK_ONE = 8,
    LOAN_COUNT_ONE = 32,
};

struct loan_table {
    /* How many requests of each rank are pending. The client raises them, and a lender lowers. */
    alignas(CACHE_LINE) _Atomic uint32_t wanted[RANK_COUNT];
    /* A seat that should not be lent, because a caller runs on its CPU. The client writes it. */
    _Atomic uint32_t skipped;
    /* Whether the client's threads may be deep in inline forks. The client writes it. */
    _Atomic uint32_t has_forks;
    /* Whether the client's threads may sleep on the word of a seat that is lent. It writes this. */
    _Atomic uint32_t wakes_on_recall;
    /* The futex that the client's monitor sleeps on. Either side raises it to wake the monitor. */
    _Atomic uint32_t alarm;
    /* When the client last made a request. It is only for statistics, so it is relaxed. */
    _Atomic uint64_t asked_ns;
    /* Each seat's word, which is also the futex that its lender and its borrower sleep on. */
    alignas(CACHE_LINE) _Atomic uint32_t words[MAX_SEATS];
};

/* Wakes the client's monitor. */
static inline void loan_table_raise_alarm(struct loan_table *table)
{
    atomic_fetch_add(&table->alarm, 1);
    futex_wake(&table->alarm);
}

static inline uint32_t loan_state(uint32_t word)
{
    return word & LOAN_STATE_MASK;
}

static inline enum rank loan_rank(uint32_t word)
{
    return (enum rank)MIN(word % LOAN_COUNT_ONE / LOAN_RANK_ONE, RANK_COUNT - 1);
}

/* Returns a word with the same count of loans, and with `bits` below that. */
static inline uint32_t loan_word_with(uint32_t word, uint32_t bits)
{
    return word - word % LOAN_COUNT_ONE + bits;
}

/* Whether the client has yet to return the loan that was granted as `granted`. */
static inline bool loan_is_out(uint32_t word, uint32_t granted)
{
    return word == granted || word == (granted | LOAN_RECALLED);
}

static inline bool loan_table_is_ready(const struct loan_table *table, uint32_t seat)
{
    return loan_state(atomic_load(&table->words[seat])) == LOAN_READY &&
           atomic_load(&table->skipped) != seat;
}

/* Whether the client has a request of that rank which this seat could answer. */
static inline bool loan_table_wants(const struct loan_table *table, enum rank rank, uint32_t seat)
{
    return atomic_load(&table->wanted[rank]) && loan_table_is_ready(table, seat);
}

/*
 * Does G1 and G2, and returns the seat's new word. It returns 0 if it lost a race, and then any
 * request is still pending. It never retries, so a client cannot keep it here.
 */
static inline uint32_t loan_table_grant(struct loan_table *table, enum rank rank, uint32_t seat,
                                        uint32_t flags)
{
    uint32_t wanted = atomic_load(&table->wanted[rank]), word = atomic_load(&table->words[seat]);
    if (!wanted || loan_state(word) != LOAN_READY ||
        !atomic_compare_exchange_strong(&table->wanted[rank], &wanted, wanted - 1))
        return 0;
    const uint32_t granted =
        loan_word_with(word + LOAN_COUNT_ONE, LOAN_LENT | flags | rank * LOAN_RANK_ONE);
    if (atomic_compare_exchange_strong(&table->words[seat], &word, granted))
        return granted;
    atomic_fetch_add(&table->wanted[rank], 1);
    return 0;
}

/* Does T1, unless the loan has been returned. */
static inline void loan_table_recall(struct loan_table *table, uint32_t seat, uint32_t granted)
{
    atomic_compare_exchange_strong(&table->words[seat], &granted, granted | LOAN_RECALLED);
}
