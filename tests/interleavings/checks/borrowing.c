#include "tests/interleavings/checks/borrowing.h"

#include <limits.h>

#include "daemon/workers/lending.h"

struct borrowing *borrowing;

/* Seat i is on CPU i, and the model puts a thread on CPU 0 or 1 at random. */
static struct seat_map *make_map(uint32_t limit)
{
    struct seat_map *map = model_allocate(sizeof *map);
    map->session = &rig->session;
    map->table = &rig->session.ring.channel->loans;
    map->count = rig->pool.seat_count;
    map->limit = limit;
    map->pool_seats = model_allocate(2 * sizeof *map->pool_seats);
    map->pool_seats[1] = 1;
    map->seat_of_cpu[1] = map->count > 1 ? 1 : NO_SEAT;
    return map;
}

void seat_map_free(struct seat_map *map)
{
    model_release(map);
}

void borrowing_open(uint32_t limit, enum rank rank, void (*run)(struct task *, struct worker *))
{
    borrowing = model_allocate(sizeof *borrowing);
    struct borrower *borrower = borrowing->job.borrower = &borrowing->borrower;
    borrower->last_rank = borrowing->job.rank = rank;
    list_init(&borrowing->job.link);
    list_init(&borrower->ready[rank]);
    for (int i = 0; i < CALLERS; i++)
        borrowing->tasks[i].run = run;
    borrower->threads = model_allocate((2 + CALLERS) * sizeof *borrower->threads);
    loans_switch(&borrower->loans, make_map(limit));

    const struct scheduler_options options = { .seat_count = rig->pool.seat_count,
                                               .stack_size = PTHREAD_STACK_MIN,
                                               .loans = borrower_loan_calls() };
    const struct task_source source = borrower_task_source(borrower);
    expect(scheduler_new(&options, &source, &borrower->scheduler) == 0);
    for (unsigned delay = model_choose(12); delay; delay--)
        sched_yield();
}

/* No client has left and the pool is open, so a lender that missed its seat's return hangs here. */
void borrowing_close(void)
{
    struct loans *loans = &borrowing->borrower.loans;
    scheduler_free(borrowing->borrower.scheduler);
    uint32_t held = 0;
    for (uint32_t seat = 0; seat < loans->map->count; seat++)
        held += loans->seats[seat].granted != 0;
    expect(loans->held == held && loans->callers == 0);
    loans_deinit(loans);
    watch_release(&rig->pool.watch, &borrowing->cursor.view);
}

static bool inspect(struct worker_state *state, void *unused)
{
    shares_charge(&rig->pool.shares, state->job->flow, MONITOR_NS);
    if (lending_inspect(state, &borrowing->cursor, now_ns()) && borrowing->may_evict)
        borrowing->may_evict = !scheduler_evict(state->worker);
    return unused;
}

void borrowing_inspect(void)
{
    rig_answer_doorbells();
    watch_refresh(&rig->pool.watch, &borrowing->cursor.view);
    workers_visit(&rig->workers, inspect, NULL);
    pool_wake_lenders(&rig->pool, &rig->client.account.flows[borrowing->job.rank]);
    sched_yield();
}
