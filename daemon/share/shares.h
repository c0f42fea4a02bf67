/*
 * Whose turn it is. Users, and each user's flows, have a *virtual time*: the time that they have
 * had on the pool, divided by their weight. The user with the least goes first, and of its flows
 * the one with the least. A *floor* follows those that get their turn, and nobody stays far below
 * it, so that being idle earns little.
 *
 * These times only steer. Any thread may change them, and every access is relaxed.
 */
#pragma once

#include "daemon/share/watch.h"

struct shares {
    alignas(CACHE_LINE) _Atomic uint64_t users_floor_ns;
    const _Atomic uint32_t *seat_count;
};

/*
 * Of many flows, a thread looks at only a few at a time: the highest in rank, the most deserving
 * that it has chosen, and the next of the rest in turn. These are indices into any view.
 */
struct flow_cursor {
    struct watch_view *view; /* Its owner refreshes and releases this. */
    uint32_t best_seen, next;
    bool has_begun; /* Its first choice is among all, since it may have been seated for any one. */
};

void shares_charge(struct shares *shares, struct flow *flow, uint64_t ns);

/* Whether it has work that may be started. Sequentially consistent, for steps S2 and H2. */
bool shares_is_runnable(const struct shares *shares, const struct flow *flow);

/* The same for all flows. The survey's next look will include the one that it finds. */
bool shares_has_runnable(const struct shares *shares, struct flow_cursor *cursor);

/* The waiting flow that `seat` should serve; or NULL, if the survey saw none. */
struct flow *shares_choose(struct shares *shares, struct flow_cursor *cursor, uint32_t seat);

/* Whether `flow` has less claim to a seat than `rival`. */
bool shares_yields_to(const struct shares *shares, const struct flow *flow,
                      const struct flow *rival);

/* Whether a running flow should make way for another that waits, of `least_rank` or above. */
bool shares_is_outranked(struct shares *shares, struct flow_cursor *cursor, struct flow *flow,
                         enum rank least_rank);
