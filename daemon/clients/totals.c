#include "daemon/clients/totals.h"

#define READ(counter) atomic_load_explicit(&(counter), memory_order_relaxed)

static struct user_totals *totals_of(struct totals *totals, uid_t uid)
{
    for (size_t i = 0; i < totals->user_count; i++)
        if (totals->users[i].uid == uid)
            return &totals->users[i];
    if (totals->user_count == MAX_TOTALLED_USERS)
        return &totals->other_users;
    totals->users[totals->user_count].uid = uid;
    return &totals->users[totals->user_count++];
}

/* A total never goes down or wraps around, whatever a client reports. */
static void add_growth(uint64_t *total, uint64_t *added, uint64_t count)
{
    *total += MIN(count - MIN(*added, count), UINT64_MAX - *total);
    *added = count;
}

bool totals_add_account(struct totals *totals, const struct account *account,
                        struct use added[static RANK_COUNT])
{
    bool has_grown = false;
    for (const struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++) {
        struct use now = { .caller_ns = flow->ring ? READ(flow->ring->caller_cpu_ns) : 0 };
        for (size_t i = 0; i < FLOW_COUNTS; i++)
            now.counts[i] = READ(flow->counts[i]);
        struct use *before = &added[flow->rank];
        if (memcmp(&now, before, sizeof now) == 0)
            continue;
        struct use *total =
            &totals_of(totals, account->identity.uid)->ranks[flow_served_rank(flow)];
        for (size_t i = 0; i < FLOW_COUNTS; i++)
            add_growth(&total->counts[i], &before->counts[i], now.counts[i]);
        add_growth(&total->caller_ns, &before->caller_ns, now.caller_ns);
        has_grown = true;
    }
    return has_grown;
}

void totals_add_seats(struct totals *totals, const struct pool *pool)
{
    totals->seat_count = MAX(totals->seat_count, pool->seat_count);
    for (uint32_t seat = 0; seat < totals->seat_count; seat++)
        totals->seat_ns[seat] = totals->inherited_seat_ns[seat] + READ(pool->seats[seat].cpu_ns);
}

void totals_inherit(struct totals *totals)
{
    memcpy(totals->inherited_seat_ns, totals->seat_ns, totals->seat_count * sizeof(uint64_t));
}
