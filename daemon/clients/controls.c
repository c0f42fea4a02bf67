#include "daemon/clients/controls.h"

/* From this nice value up, which is what nice(1) gives, a client's normal work counts as batch. */
#define BATCH_NICE 10

/* No event tells the daemon that a process has stopped or continued, so it looks this often. */
#define CHECK_NS (200 * MILLISECOND)

/* An operator's rank replaces a job's own. The user's rank can only lower it. */
static enum rank find_rank(const struct client *client, enum rank rank, struct controls operators,
                           struct controls own)
{
    if (operators.has_rank)
        rank = operators.rank;
    else if (rank == RANK_NORMAL && !client->asked.has_rank && client->process.nice >= BATCH_NICE)
        rank = RANK_BATCH;
    return own.has_rank ? MIN(rank, own.rank) : rank;
}

uint32_t controls_operators_limit(const struct clients *clients, uid_t uid)
{
    const uint32_t set = rules_find(clients->rules, (struct subject){ .uid = uid }, true).max_seats;
    return set ? set : (uint32_t)settings_for_user(clients->settings, uid).max_workers;
}

struct controls controls_of_user(const struct clients *clients, uid_t uid)
{
    const struct subject user = { .uid = uid };
    const struct controls own = rules_find(clients->rules, user, false);
    struct controls controls = rules_find(clients->rules, user, true);
    if (own.has_rank && (!controls.has_rank || own.rank < controls.rank))
        controls.rank = own.rank;
    controls.has_rank |= own.has_rank;
    controls.max_seats = lower_limit(controls_operators_limit(clients, uid), own.max_seats);
    controls.is_paused |= own.is_paused;
    return controls;
}

/* A limit that the whole pool keeps to costs nothing. */
static uint32_t if_binding(const struct client *client, uint32_t limit)
{
    return limit < client->clients->pool->seat_count ? limit : 0;
}

/* Stores a value, and returns whether it differs from the last. */
#define UPDATE(place, value) (atomic_exchange(&(place), (value)) != (value))

static bool apply_ranks(struct client *client, struct controls operators, struct controls own)
{
    struct account *account = &client->account;
    bool has_changed = false;
    for (struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++) {
        const enum rank rank = find_rank(client, flow->rank, operators, own);
        if (rank == flow_served_rank(flow))
            continue;
        client_add_to_totals(client); /* What it has used so far belongs to its old rank. */
        atomic_store_explicit(&flow->served_rank, rank, memory_order_relaxed);
        if (account->channel)
            account->channel->controls.ranks[flow->rank] = rank;
        has_changed = true;
    }
    /* If this runs out of memory, a flow is served out of turn until the next change. */
    if (has_changed)
        watch_sort(&client->clients->pool->watch);
    return has_changed;
}

static bool apply_limits(struct client *client, uint32_t imposed, bool is_paused)
{
    const struct clients *clients = client->clients;
    struct account *account = &client->account;
    const uid_t uid = account->identity.uid;
    const uint32_t users = if_binding(client, controls_of_user(clients, uid).max_seats);
    const uint32_t own = if_binding(client, client->in_force.max_seats);
    /* A drain waits for every job, so it lets them all run. */
    const bool rests = (is_paused || client->process.is_stopped) && !clients->is_draining;
    const bool is_limited = rests || users || own;

    bool has_changed = UPDATE(account->user->seats.most, users);
    has_changed |= UPDATE(account->seats.most, own);
    has_changed |= UPDATE(account->is_paused, rests);
    has_changed |= UPDATE(account->is_limited, is_limited);
    if (!account->channel)
        return has_changed;
    /* A stopped client is not told, since it should go on as soon as it is continued. */
    struct channel_controls *shown = &account->channel->controls;
    const uint32_t most = lower_limit(if_binding(client, imposed), users);
    if (UPDATE(shown->max_seats, most) + UPDATE(shown->is_paused, (uint32_t)is_paused))
        loan_table_raise_alarm(&account->channel->loans);
    return has_changed;
}

void controls_apply(struct client *client)
{
    const struct clients *clients = client->clients;
    const struct subject subject = client_subject(client);
    const struct controls operators = rules_find(clients->rules, subject, true);
    const struct controls own = rules_find(clients->rules, subject, false);
    const uint32_t imposed = lower_limit(operators.max_seats, own.max_seats);
    client->in_force = (struct controls){
        true,
        find_rank(client, client->asked.rank, operators, own),
        lower_limit(imposed, client->asked.max_seats),
        operators.is_paused || own.is_paused,
    };

    const uint64_t weight = settings_for_user(clients->settings, subject.uid).weight;
    client->account.user->cost =
        (uint32_t)(USUAL_USER_COST * clients->settings->all_users.weight / weight);
    const bool has_changed = apply_ranks(client, operators, own) +
                             apply_limits(client, imposed, client->in_force.is_paused);
    if (has_changed)
        pool_look_again(clients->pool, &client->account);
}

void controls_apply_all(struct clients *clients)
{
    list_for_each(struct client, client, &clients->all, link)
        if (client->greeted && !client->closed)
            controls_apply(client);
}

static bool has_work(const struct account *account)
{
    for (const struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++)
        if (atomic_load(&flow->jobs_active) >
                atomic_load(&flow->jobs_deferred) + atomic_load(&flow->loans_out) ||
            flow_next_slot(flow))
            return true;
    return false;
}

/* A stopped client's loans cost the pool nothing, so only its jobs are held back. */
static void check_process(struct client *client)
{
    struct process_state process = process_read(client->account.identity.pid);
    process.is_stopped &= has_work(&client->account);
    if (process.start_time != client->process.start_time) { /* A child may still hold its socket. */
        process = client->process;
        process.is_stopped = false;
    }
    if (process.is_stopped == client->process.is_stopped && process.nice == client->process.nice)
        return;
    client->process = process;
    controls_apply(client);
}

static void check_processes(struct timer *timer)
{
    struct clients *clients = CONTAINER_OF(timer, struct clients, check_timer);
    bool goes_on = !pool_status_is_asleep(clients->pool->status);
    list_for_each(struct client, client, &clients->all, link) {
        if (!client->greeted || client->closed)
            continue;
        if (client_add_to_totals(client) || client->process.is_stopped ||
            has_work(&client->account))
            check_process(client);
        goes_on |= client->process.is_stopped;
    }
    totals_add_seats(clients->totals, clients->pool);
    if (goes_on)
        controls_schedule_check(clients);
}

void controls_schedule_check(struct clients *clients)
{
    if (clients->check_timer.place)
        return;
    clients->check_timer = (struct timer){ now_ns() + CHECK_NS, check_processes, 0 };
    timers_add(&clients->loop->timers, &clients->check_timer);
}
