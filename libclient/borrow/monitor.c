#include "libclient/borrow/monitor.h"

#include "common/base/futex.h"
#include "common/runtime/follow_up.h"

/* The least time between two looks at the daemon. A stopped daemon is noticed within three. */
#define LOOK_NS (20 * MILLISECOND)

/* About how long one flow keeps a seat for which others are waiting. */
#define TURN_NS (5 * MILLISECOND)

/* The looks go on for this long after the last request, so that few requests have to wake them. */
#define LINGER_NS (200 * MILLISECOND)

/* A thread may miss a request to yield, so each is made in this many rounds. */
#define QUICK_ROUNDS   3
#define QUICK_ROUND_NS (2500 * MICROSECOND)

/* The time between two tries to connect doubles, up to this. Only the first few start a daemon. */
#define MOST_DIAL_PAUSE_NS SECOND
#define STARTING_DIALS     3

/* Unpinned workers get this thread's affinity, so that is set first. */
static void fit_scheduler(const struct borrower *borrower)
{
    const struct seat_map *map = borrower->loans.map;
    sched_setaffinity(0, sizeof map->key.allowed, map->key.allowed);
    scheduler_resize(borrower->scheduler, map->count);
    scheduler_place(borrower->scheduler, map->places);
}

/* Seats are closed before the map loses them, and opened after it has them. */
static void remap(struct borrower_monitor *monitor, struct session *session)
{
    struct borrower *borrower = monitor->borrower;
    struct seat_map *map = seat_map_new(session, monitor->source.max_workers);
    if (!map)
        return;
    scheduler_resize(borrower->scheduler, MIN(map->count, borrower->loans.map->count));
    loans_switch(&borrower->loans, map);
    fit_scheduler(borrower);
    /* The requests are gone, so the seats have to look for the work that counted on them. */
    for (uint32_t seat = 0; seat < map->count; seat++)
        scheduler_wake(borrower->scheduler, seat);
    monitor->ping = 0;
}

static void reconnect(struct borrower_monitor *monitor, const struct session *lost, uint64_t now)
{
    if (now < monitor->dial_ns)
        return;
    const unsigned failed = monitor->failed_dials++;
    monitor->source.reconnect(monitor->source.context, lost, failed < STARTING_DIALS);
    monitor->dial_ns = now_ns() + MIN(LOOK_NS << MIN(failed, 8), MOST_DIAL_PAUSE_NS);
}

/* Makes a new map if anything that the present one depends on has changed. */
static void update_map(struct borrower_monitor *monitor, struct session *session)
{
    struct seat_map_key key;
    seat_map_read_key(&key, session);
    if (key.session)
        monitor->failed_dials = 0;
    if (memcmp(&key, &monitor->borrower->loans.map->key, sizeof key) != 0)
        remap(monitor, session);
}

/* The map is updated before a try to connect too, since that may take a second. */
static void follow_daemon(struct borrower_monitor *monitor, uint64_t now)
{
    struct session *session = monitor->source.hold(monitor->source.context);
    if (monitor->ping || !session_has_open_ring(session))
        connection_drain(&session->connection, 0);
    update_map(monitor, session);
    if (connection_has_ended(&session->connection)) {
        reconnect(monitor, session, now);
        session_unref(session);
        session = monitor->source.hold(monitor->source.context);
        update_map(monitor, session);
    }
    session_unref(session);
}

/*
 * In a large crowd a request waits for every other flow's turn, and the looks are that far apart.
 * Otherwise a short stall of the daemon would have the whole crowd run without loans at once. That
 * would keep the daemon from a CPU, and so prolong the stall.
 */
static uint64_t time_between_looks(const struct seat_map *map)
{
    const struct pool_status *status = seat_map_status(map);
    const uint32_t flows =
        status ? atomic_load_explicit(&status->flows_per_seat, memory_order_relaxed) : 0;
    return MAX(flows * TURN_NS, LOOK_NS);
}

/* Pings the daemon if a request has been pending from one look to the next. */
static void look_at_daemon(struct borrower_monitor *monitor, uint64_t now)
{
    follow_daemon(monitor, now);
    struct loans *loans = &monitor->borrower->loans;
    struct session *session = loans->map->session;
    if (monitor->ping && connection_has_answered(&session->connection, monitor->ping))
        monitor->ping = 0;
    const struct loans_report last = monitor->report;
    const struct loans_report report = monitor->report = loans_review(loans, monitor->ping);
    if (session && !monitor->ping && last.is_asking && report.is_asking &&
        report.grants == last.grants)
        monitor->ping = connection_ping(&session->connection);
    monitor->looked_ns = now_ns();
    if (report.is_asking || report.holds_own || report.asks != last.asks)
        monitor->active_ns = monitor->looked_ns;
}

/* Asks every thread to yield, and returns whether any has follow-ups left to rescue. */
static bool visit_threads(const struct borrower *borrower)
{
    bool has_follow_ups = false;
    for (uint32_t i = 0; i < atomic_load(&borrower->thread_count); i++) {
        struct borrower_thread *thread = &borrower->threads[i];
        struct worker *worker = atomic_load(&thread->worker);
        if (!worker)
            continue;
        atomic_store_explicit(&thread->shared.is_yield_requested, true, memory_order_relaxed);
        /* A low fill sends the next fork or join to the runtime, which reads the request. */
        atomic_store_explicit(&worker->fill, FILL_LOW, memory_order_relaxed);
        HOLD_LOCK(&thread->shared.lock);
        has_follow_ups |= follow_ups_rescue(&thread->shared);
    }
    return has_follow_ups;
}

/* Makes a round, and returns when the next is due. `was_woken` says that the alarm has changed. */
static uint64_t make_round(struct borrower_monitor *monitor, bool was_woken)
{
    struct borrower *borrower = monitor->borrower;
    /* The ticker is stopped before the visit, as ticker.h requires. */
    if (atomic_exchange(&borrower->ticker.is_running, false) || was_woken)
        monitor->quick_rounds = QUICK_ROUNDS;
    if (loans_update_limit(&borrower->loans))
        scheduler_notify(borrower->scheduler);
    if (visit_threads(borrower)) {
        atomic_store(&borrower->ticker.is_running, true);
        monitor->quick_rounds = QUICK_ROUNDS;
    }

    const uint64_t now = now_ns();
    if (now >= monitor->looked_ns + time_between_looks(borrower->loans.map))
        look_at_daemon(monitor, now);
    if (was_woken)
        monitor->active_ns = MAX(monitor->active_ns, now);
    if (monitor->quick_rounds && --monitor->quick_rounds)
        return now + QUICK_ROUND_NS;
    return monitor->looked_ns >= monitor->active_ns + LINGER_NS &&
                   loans_end_monitoring(&borrower->loans, monitor->report.asks)
               ? NO_DEADLINE
               : monitor->looked_ns + time_between_looks(borrower->loans.map);
}

void *borrower_monitor_main(void *argument)
{
    struct borrower_monitor *monitor = argument;
    struct loans *loans = &monitor->borrower->loans;
    fit_scheduler(monitor->borrower);
    look_at_daemon(monitor, now_ns());
    atomic_store(&monitor->has_looked, 1);
    futex_wake(&monitor->has_looked);

    /* Only this thread replaces the map, so it needs no reference. */
    for (uint32_t last_alarm = 0;;) {
        const struct loan_table *table = loans->map->table;
        const uint32_t alarm = atomic_load(&table->alarm);
        if (atomic_load(&monitor->is_stopping))
            return NULL;
        const uint64_t due_ns = make_round(monitor, alarm != last_alarm);
        last_alarm = alarm;
        if (table == loans->map->table)
            futex_wait(&table->alarm, alarm, due_ns);
    }
}
