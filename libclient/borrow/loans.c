#include "libclient/borrow/loans.h"

#include "common/base/futex.h"

/* The static functions need the lock, unless they say otherwise. */

static uint32_t find_limit(const struct seat_map *map)
{
    return map->session ? MIN(map->limit, ring_max_seats(seat_map_ring(map))) : map->limit;
}

static bool has_lender(const struct loans *loans)
{
    const struct seat_map *map = loans->map;
    return map->session && !loans->is_unanswered && session_has_open_ring(map->session);
}

/* Does G1 to G3 in the daemon's place. */
static void lend_to_self(const struct seat_map *map, enum rank rank)
{
    for (uint32_t seat = 0; seat < map->count && atomic_load(&map->table->wanted[rank]); seat++)
        if (loan_table_is_ready(map->table, map->pool_seats[seat]) &&
            loan_table_grant(map->table, rank, map->pool_seats[seat], LOAN_IS_OWN))
            futex_wake(seat_map_word(map, seat));
}

/*
 * Whether the seat's worker will look for work with no further wake-up. A lender will when it is
 * told that its seat is back, unless it has seen that by itself and has gone to sleep since.
 */
static bool will_look(const struct loans *loans, const struct seat_map *map, uint32_t seat)
{
    const struct ring *ring = &map->session->ring;
    return (loans->seats[seat].owes_wake_up && !ring_is_asleep(ring, map->pool_seats[seat])) ||
           ring_will_look(ring, map->pool_seats[seat]);
}

/*
 * Sees to it that as many ready seats will look for work as there are requests. A sleeping worker
 * is woken before the lender of a lower rank. The seat on this thread's CPU comes last.
 */
static void wake_workers(const struct loans *loans, const struct seat_map *map, enum rank rank)
{
    struct ring *ring = &map->session->ring;
    const uint32_t home = seat_map_home(map), first = home == NO_SEAT ? 0 : home + 1;
    uint32_t needed = ring_is_watched(ring, rank) ? atomic_load(&map->table->wanted[rank]) : 0;
    for (int pass = 0; pass < 3; pass++) {
        for (uint32_t i = 0; needed && i < map->count; i++) {
            const uint32_t seat = (first + i) % map->count, pool_seat = map->pool_seats[seat];
            if (!loan_table_is_ready(map->table, pool_seat))
                continue;
            needed -= pass == 0   ? will_look(loans, map, seat)
                      : pass == 1 ? ring_wake(ring, rank, pool_seat)
                                  : ring_wake_lender(ring, rank, pool_seat);
        }
    }
    if (needed)
        ring_notify_monitor(ring, rank);
}

/* A3, for every pending request. */
static void notify(struct loans *loans)
{
    for (enum rank rank = RANK_COUNT; rank-- > 0;) {
        if (loans->asked[rank] && has_lender(loans))
            wake_workers(loans, loans->map, rank);
        else if (loans->asked[rank])
            lend_to_self(loans->map, rank);
    }
}

static void set_skipped(struct loans *loans, uint32_t seat)
{
    const struct seat_map *map = loans->map;
    atomic_store(&map->table->skipped, seat < map->count ? map->pool_seats[seat] : NO_SEAT);
    loans->has_skipped = seat < map->count;
}

/*
 * A1, which needs no lock. Each thread that is at work may have one request pending, so the number
 * that are at work can keep doubling.
 */
static bool should_ask(const struct loans *loans, enum rank rank)
{
    const uint32_t asked = atomic_load(&loans->asked[rank]);
    const uint32_t working = atomic_load(&loans->held) + atomic_load(&loans->callers);
    return working + asked < atomic_load(&loans->limit) && asked < MAX(working, 1);
}

/* Takes the lock and does A1 to A3. Returns false if it stopped at A1. */
static bool add_request(struct loans *loans, enum rank rank, uint32_t skipped)
{
    HOLD_LOCK(&loans->lock);
    if (!should_ask(loans, rank))
        return false;
    const struct seat_map *map = loans->map;
    if (skipped != NO_SEAT || !atomic_load(&loans->callers))
        set_skipped(loans, skipped);
    atomic_store_explicit(&map->table->asked_ns, now_ns(), memory_order_relaxed);
    loans->asks++;
    loans->asked[rank]++; /* A2 */
    atomic_fetch_add(&map->table->wanted[rank], 1);
    notify(loans);
    if (!loans->is_monitored)
        loan_table_raise_alarm(map->table);
    loans->is_monitored = true;
    return true;
}

/* A producer that relies on another's request must see to it that any seat may answer that. */
void loans_ask(struct loans *loans, enum rank rank, uint32_t skipped)
{
    if (should_ask(loans, rank) && add_request(loans, rank, skipped))
        return;
    if (!atomic_load(&loans->callers))
        loans_stop_skipping(loans);
}

void loans_skip_cpu(struct loans *loans, int cpu)
{
    HOLD_LOCK(&loans->lock);
    set_skipped(loans, (unsigned)cpu < MAX_CPUS ? loans->map->seat_of_cpu[cpu] : NO_SEAT);
    notify(loans);
}

static bool is_asking(const struct loans *loans)
{
    return loans->asked[RANK_BATCH] || loans->asked[RANK_NORMAL] || loans->asked[RANK_URGENT];
}

void loans_stop_skipping(struct loans *loans)
{
    if (!atomic_load(&loans->has_skipped) || !is_asking(loans))
        return;
    HOLD_LOCK(&loans->lock);
    set_skipped(loans, NO_SEAT);
    notify(loans);
}

/* Ends the seat's loan, if it has one, and gives its word a new state. */
static void release(struct loans *loans, uint32_t seat, enum loan_word state)
{
    struct loan_seat *own = &loans->seats[seat];
    const uint32_t granted = atomic_exchange(&own->granted, 0);
    if (granted)
        loans->held--;
    own->owes_wake_up |= granted && !(granted & LOAN_IS_OWN);
    _Atomic uint32_t *word = seat_map_word(loans->map, seat);
    atomic_store(word, loan_word_with(atomic_load(word), state));
}

static void make_ready(struct loans *loans, uint32_t seat)
{
    release(loans, seat, LOAN_READY);
    notify(loans);
}

void loans_give_back(struct loans *loans, uint32_t seat)
{
    HOLD_LOCK(&loans->lock);
    if (seat < loans->map->count)
        make_ready(loans, seat);
}

/*
 * G4. If callers have taken the loan's place, it ends at once. The thread then finds that it has
 * none, and does R1 to R3 again.
 */
static void accept_loan(struct loans *loans, uint32_t seat, uint32_t word)
{
    const bool has_room = loans_have_room(loans);
    const enum rank rank = loan_rank(word);
    loans->seats[seat].granted = word - loan_state(word) + LOAN_LENT;
    loans->held++;
    loans->grants++;
    if (loans->asked[rank]) /* A switch of maps may have dropped the request meanwhile. */
        loans->asked[rank]--;
    if (!has_room)
        release(loans, seat, LOAN_NONE);
}

/*
 * Wakes the seat's lender if that is due, and sleeps while the word is `value`, unless that is 0.
 * It drops the lock meanwhile, since the lender may take this CPU at once.
 */
static void wake_lender_and_sleep(struct loans *loans, uint32_t seat, uint32_t value)
{
    struct seat_map *map = loans->map;
    const bool owes_wake_up = loans->seats[seat].owes_wake_up;
    loans->seats[seat].owes_wake_up = false;
    map->references++;
    pthread_mutex_unlock(&loans->lock);
    if (owes_wake_up)
        futex_wake(seat_map_word(map, seat));
    if (value)
        futex_wait(seat_map_word(map, seat), value, NO_DEADLINE);
    pthread_mutex_lock(&loans->lock);
    map->references--;
}

void loans_await(struct loans *loans, uint32_t seat)
{
    struct loan_seat *own = &loans->seats[seat];
    HOLD_LOCK(&loans->lock);
    while (seat < loans->map->count) {
        _Atomic uint32_t *word = seat_map_word(loans->map, seat);
        uint32_t value = atomic_load(word);
        if (loan_state(value) >= LOAN_LENT) {
            accept_loan(loans, seat, value);
            break;
        }
        if (own->is_interrupted) {
            if (atomic_compare_exchange_strong(word, &value, loan_word_with(value, LOAN_NONE)))
                break;
        } else if (loan_state(value) == LOAN_READY) {
            wake_lender_and_sleep(loans, seat, value);
        } else {
            make_ready(loans, seat);
        }
    }
    own->is_interrupted = false;
    if (own->owes_wake_up)
        wake_lender_and_sleep(loans, seat, 0);
}

void loans_interrupt(struct loans *loans, uint32_t seat)
{
    HOLD_LOCK(&loans->lock);
    loans->seats[seat].is_interrupted = true;
    if (seat >= loans->map->count)
        return;
    _Atomic uint32_t *word = seat_map_word(loans->map, seat);
    uint32_t value = atomic_load(word);
    if (loan_state(value) == LOAN_READY &&
        atomic_compare_exchange_strong(word, &value, loan_word_with(value, LOAN_NONE)))
        futex_wake(word);
}

/* Takes the seat out of the table, and wakes its lender and its holder. */
static void withdraw(struct loans *loans, uint32_t seat)
{
    release(loans, seat, LOAN_NONE);
    loans->seats[seat].owes_wake_up = false;
    futex_wake(seat_map_word(loans->map, seat));
}

void loans_end(struct loans *loans, uint32_t seat)
{
    HOLD_LOCK(&loans->lock);
    if (loans->seats[seat].granted)
        withdraw(loans, seat);
}

static void withdraw_all(struct loans *loans)
{
    const struct seat_map *map = loans->map;
    for (enum rank rank = 0; map && rank < RANK_COUNT; rank++) {
        atomic_store(&map->table->wanted[rank], 0);
        loans->asked[rank] = 0;
    }
    for (uint32_t seat = 0; map && seat < map->count; seat++)
        withdraw(loans, seat);
}

void loans_switch(struct loans *loans, struct seat_map *map)
{
    HOLD_LOCK(&loans->lock);
    withdraw_all(loans);
    map->older = loans->map;
    loans->map = map;
    loans->limit = find_limit(map);
    loans->is_unanswered = false;
    set_skipped(loans, NO_SEAT);
}

bool loans_update_limit(struct loans *loans)
{
    HOLD_LOCK(&loans->lock);
    const uint32_t limit = find_limit(loans->map), before = atomic_exchange(&loans->limit, limit);
    for (uint32_t seat = loans->map->count;
         limit < before && seat-- > 0 && loans->held + loans->callers > limit;)
        if (loans->seats[seat].granted)
            withdraw(loans, seat);
    return limit != before;
}

void loans_deinit(struct loans *loans)
{
    withdraw_all(loans);
    for (struct seat_map *map; (map = loans->map); seat_map_free(map))
        loans->map = map->older;
}

void loans_refresh(struct loans *loans, struct seat_map **held)
{
    HOLD_LOCK(&loans->lock);
    if (*held)
        (*held)->references--;
    *held = loans->map;
    (*held)->references++;
}

void loans_wake_monitor(struct loans *loans)
{
    HOLD_LOCK(&loans->lock);
    loan_table_raise_alarm(loans->map->table);
}

static void free_unused_maps(struct seat_map *current)
{
    for (struct seat_map **place = &current->older, *map; (map = *place);) {
        if (map->references) {
            place = &map->older;
        } else {
            *place = map->older;
            seat_map_free(map);
        }
    }
}

/* The daemon may have been stopped anywhere in G1 to G3. A request too many does no harm. */
static void finish_grants(const struct loans *loans)
{
    const struct seat_map *map = loans->map;
    uint32_t pending[RANK_COUNT];
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        pending[rank] = loans->asked[rank];
    for (uint32_t seat = 0; seat < map->count; seat++) {
        const uint32_t word = atomic_load(seat_map_word(map, seat));
        if (loan_state(word) < LOAN_LENT || loans->seats[seat].granted)
            continue;
        pending[loan_rank(word)] -= pending[loan_rank(word)] > 0;
        futex_wake(seat_map_word(map, seat));
    }
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        atomic_store(&map->table->wanted[rank], pending[rank]);
}

struct loans_report loans_review(struct loans *loans, bool is_unanswered)
{
    HOLD_LOCK(&loans->lock);
    struct seat_map *map = loans->map;
    loans->is_unanswered = is_unanswered = is_unanswered && !seat_map_is_paused(map);
    loans->is_monitored = true;
    bool holds_own = false;
    for (uint32_t seat = 0; seat < map->count; seat++) {
        const uint32_t granted = loans->seats[seat].granted;
        holds_own |= granted & LOAN_IS_OWN;
        if (granted & LOAN_IS_OWN && has_lender(loans))
            loan_table_recall(map->table, map->pool_seats[seat], granted);
    }
    if (is_unanswered)
        finish_grants(loans);
    notify(loans);
    free_unused_maps(map);
    return (struct loans_report){ is_asking(loans), holds_own, loans->asks, loans->grants };
}

bool loans_end_monitoring(struct loans *loans, uint64_t asks)
{
    HOLD_LOCK(&loans->lock);
    loans->is_monitored = loans->asks != asks;
    return !loans->is_monitored;
}
