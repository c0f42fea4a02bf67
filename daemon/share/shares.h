/*
 * Fair shares: which flow's turn it is. Users, and each user's flows, have a *virtual time*, which
 * is the time that they have had on the pool divided by their weight. The user with the least goes
 * first, and of its flows the one with the least. A *floor* follows the times of those that get
 * their turn. No time counts as lower than its floor, so being idle earns little credit.
 *
 * These times only steer. Any thread may change them, and every access is relaxed.
 */
#pragma once

#include "daemon/share/watch.h"

struct shares {
    /* The floor of the users' virtual times. */
    alignas(CACHE_LINE) _Atomic uint64_t users_floor_ns;
    const _Atomic uint32_t *seat_count;
    const struct pool_status *status;
};

/*
 * One thread's position in the watched flows. When there are many, one *scan* covers only a few:
 * the highest in rank, the best flow of earlier scans, and the next of the rest in turn.
 */
struct flow_cursor {
    struct watch_view *view; /* The cursor's thread refreshes and releases this. */
    uint32_t seat; /* The seat for which it looks, since a client cannot borrow every one. */
    /* Indices of flows. They are taken modulo the view's count, so they suit any view. */
    uint32_t best_seen, next;
    /*
     * Whether the thread has made a choice since it last slept or left its seat. Its first choice
     * compares all flows, since it may have been woken or seated for any one of them.
     */
    bool has_begun;
};

/* Advances the virtual times of the flow and its user for `ns` of work. */
void shares_charge(struct shares *shares, struct flow *flow, uint64_t ns);

/*
 * Whether the flow has work for `seat`, or for any seat given NO_SEAT; and whether, besides, its
 * limits allow that to be started. The loads are sequentially consistent, for steps S2 and H2 in
 * common/sched/README.md.
 */
bool shares_has_work(const struct shares *shares, const struct flow *flow, uint32_t seat);
bool shares_is_runnable(const struct shares *shares, const struct flow *flow, uint32_t seat);

/* Whether any flow in the cursor's view is runnable. The next scan will include the one found. */
bool shares_has_runnable(const struct shares *shares, struct flow_cursor *cursor);

/*
 * Returns the runnable flow that the cursor's seat should serve, or NULL if the scan found none.
 * The choice counts as the flow's turn, which may raise the floors.
 */
struct flow *shares_choose(struct shares *shares, struct flow_cursor *cursor);

/* Whether `flow` has less claim to a seat than `rival`. */
bool shares_yields_to(const struct shares *shares, const struct flow *flow,
                      const struct flow *rival);

/*
 * Whether a running flow should make way for one whose rank is at least `least_rank`, and which
 * could run in its place. Ranks here and below are those at which flows are served. If it keeps its
 * seat against all ranks, that counts as its turn, which may raise the floors.
 */
bool shares_is_outranked(struct shares *shares, struct flow_cursor *cursor, struct flow *flow,
                         enum rank least_rank);

/* Returns the highest rank of a runnable flow, or `least_rank` if none has a higher one. */
enum rank shares_highest_runnable(const struct shares *shares, const struct flow_cursor *cursor,
                                  enum rank least_rank);
