/*
 * What each user and each seat has used since the daemon started. Workers count in each flow and
 * each seat, and the control thread adds those counts up here. The totals have no pointers, since
 * they outlive a re-execution.
 */
#pragma once

#include "daemon/pool/pool.h"

/* This many users have totals of their own, in the order that they first used the pool. */
#define MAX_TOTALLED_USERS 256

struct use {
    uint64_t counts[FLOW_COUNTS];
    uint64_t caller_ns; /* As clients report it. */
};

/* One user's use, by the rank at which it was served. */
struct user_totals {
    uid_t uid;
    struct use ranks[RANK_COUNT];
};

struct totals {
    size_t user_count;
    struct user_totals users[MAX_TOTALLED_USERS], other_users;
    uint32_t seat_count; /* The most seats that the pool has had. */
    /* Each seat's time in earlier processes, and up to the last totals_add_seats(). */
    uint64_t inherited_seat_ns[MAX_SEATS], seat_ns[MAX_SEATS];
};

/*
 * Adds what the account's flows have used beyond `added`, which it brings up to date. Returns
 * whether that was anything.
 */
bool totals_add_account(struct totals *totals, const struct account *account,
                        struct use added[static RANK_COUNT]);

void totals_add_seats(struct totals *totals, const struct pool *pool);

/* Prepares the totals for a new process, whose seats count from 0. */
void totals_inherit(struct totals *totals);
