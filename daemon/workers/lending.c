#include "daemon/workers/lending.h"

#include "common/runtime/finish.h"
#include "daemon/jobs/admission.h"
#include "daemon/jobs/completion.h"
#include "daemon/workers/seat_limit.h"

/*
 * A switch between processes costs microseconds and a cold cache. So only work of a higher rank
 * ends a loan that is younger than this. It is a little under the time between the monitor's
 * rounds.
 */
#define LEAST_LOAN_NS (2 * MILLISECOND)

/* How long a client has to return a loan that was recalled. */
#define RETURN_NS (2 * MILLISECOND)

static _Atomic uint32_t *word_of(const struct pool_job *job)
{
    return &job->flow->loans->words[job->loan.seat];
}

/* Tells the clients of the ranks above `above`, and no others, that waking this lender helps. */
static void show_as_lent(const struct pool_job *job, enum rank above)
{
    const uint64_t bit = UINT64_C(1) << job->loan.seat % 64;
    for (enum rank rank = RANK_BATCH + 1; rank < RANK_COUNT; rank++) {
        _Atomic uint64_t *bits = &job->pool->status->lent_below[rank][job->loan.seat / 64];
        const bool is_shown = rank > above;
        if (is_shown != !!(atomic_load_explicit(bits, memory_order_relaxed) & bit))
            is_shown ? atomic_fetch_or_explicit(bits, bit, memory_order_relaxed)
                     : atomic_fetch_and_explicit(bits, ~bit, memory_order_relaxed);
    }
}

static void hide(const struct pool_job *job)
{
    show_as_lent(job, RANK_COUNT);
}

/*
 * This is for a loan that is not due back. A rank that is waiting even so has had its share, and
 * would gain nothing by waking the lender.
 */
static void show_to_idle_ranks(const struct pool_job *job, const struct flow_cursor *cursor)
{
    show_as_lent(job,
                 shares_highest_runnable(&job->pool->shares, cursor, flow_served_rank(job->flow)));
}

/* T1. Only the first call for a loan does anything. */
static void recall(struct pool_job *job, uint64_t now)
{
    if (!atomic_compare_exchange_strong(&job->loan.recalled_ns, &(uint64_t){ 0 }, now))
        return;
    struct loan_table *table = job->flow->loans;
    loan_table_recall(table, job->loan.seat, job->loan.granted);
    flow_count(job->flow, COUNT_RECALLED, 1);
    hide(job);
    if (atomic_load(&table->wakes_on_recall))
        futex_wake(word_of(job));
    if (atomic_load(&table->has_forks))
        loan_table_raise_alarm(table);
}

/* Whether the lender should stop waiting, whatever the client does. */
static bool must_end(const struct pool_job *job)
{
    return atomic_load(&job->account->closed) || atomic_load(&job->loan.is_written_off) ||
           !pool_status_is_open(job->pool->status);
}

static bool is_due_back(struct pool_job *job, struct flow_cursor *cursor, uint64_t now)
{
    struct pool *pool = job->pool;
    struct flow *flow = job->flow;
    cursor->seat = job->loan.seat;
    if (must_end(job) || atomic_load(&job->is_cancelled) || pool_job_is_held(job) ||
        seat_limit_is_exceeded(job->account) ||
        job->loan.placement != atomic_load(&pool->status->placement) ||
        scheduler_seat_has_surplus(pool->scheduler, job->loan.seat))
        return true;
    if (now < job->loan.start_ns + LEAST_LOAN_NS)
        return shares_is_outranked(&pool->shares, cursor, flow, flow_served_rank(flow) + 1);
    return shares_is_outranked(&pool->shares, cursor, flow, RANK_BATCH) ||
           seat_limit_has_other_work(pool, flow, job->loan.seat);
}

/* Sleeps until the word changes, or until a client of a higher rank wakes the seat. */
static void sleep_on(struct worker_state *state, struct pool_job *job, uint32_t word)
{
    struct wake_word wake_words[MAX_WAKE_WORDS];
    const uint32_t count =
        atomic_load(&job->loan.recalled_ns)
            ? 0
            : worker_state_list_wake_words(state, flow_served_rank(job->flow) + 1, wake_words);
    /* The view keeps its clients' memory alive, and a loan may last for hours. */
    watch_release(&job->pool->watch, &state->cursor.view);
    if (!count ||
        !futex_wait_any((struct wake_word){ word_of(job), word }, false, wake_words, count))
        futex_wait(word_of(job), word, NO_DEADLINE);
}

/* G3 */
static void await_return(struct worker_state *state, struct pool_job *job)
{
    show_as_lent(job, flow_served_rank(job->flow));
    futex_wake(word_of(job));
    /* A higher rank may have asked just before the seat was shown as lent. */
    if (is_due_back(job, &state->cursor, job->loan.start_ns))
        recall(job, job->loan.start_ns);
    else
        show_to_idle_ranks(job, &state->cursor);
    for (uint32_t word; !must_end(job);) {
        if (!loan_is_out(word = atomic_load(word_of(job)), job->loan.granted))
            return;
        sleep_on(state, job, word);
        if (!loan_is_out(atomic_load(word_of(job)), job->loan.granted))
            return;
        watch_refresh(&job->pool->watch, &state->cursor.view);
        const uint64_t now = now_ns();
        if (is_due_back(job, &state->cursor, now))
            recall(job, now);
        else /* Otherwise a client that is over its share could wake the lender for every job. */
            hide(job);
    }
    recall(job, now_ns());
}

static void lend(struct task *task, struct worker *worker)
{
    struct pool_job *job = CONTAINER_OF(task, struct pool_job, base.start);
    struct worker_state *state = worker_state_of(worker_state_enter(job, worker, now_ns()));
    fault_contain(NULL);                    /* No code of a module runs here. */
    atomic_store(&state->is_counted, true); /* grant() has reserved the seat. */
    flow_count(job->flow, COUNT_LOANS, 1);
    /* The client's own jobs in the pool wake no lender, so the monitor has to look out for them. */
    if (pool_is_shared(job->pool) || atomic_load(&job->account->has_callbacks))
        ticker_keep_running(&job->pool->monitor_ticker);
    atomic_fetch_add_explicit(&job->flow->loans_out, 1, memory_order_relaxed);
    await_return(state, job);
    atomic_fetch_sub_explicit(&job->flow->loans_out, 1, memory_order_relaxed);
    meter_charge(&state->meter, job, now_ns());
    seat_limit_release(state);
    worker_state_leave(&state->thread);
    if (!atomic_load(&job->loan.recalled_ns))
        hide(job);
    job_end_strand(&job->base, worker);
}

static void ignore_outcome(void *context, const struct job_outcome *outcome)
{
    (void)context, (void)outcome;
}

static struct task *grant(struct pool *pool, struct flow *flow, uint32_t seat)
{
    static const struct routine loan = { .entry.name = "(local)", .kind = KIND_LOAN, .module = "" };
    const struct job_request request = {
        .routine = &loan,
        .spec = &(const struct job_spec){ .rank = flow->rank },
        .ready_ns = atomic_load_explicit(&flow->loans->asked_ns, memory_order_relaxed),
        .reply.ended = ignore_outcome,
    };
    struct pool_job *job;
    if (job_admit(pool, account_of(flow), &request, &job, &(struct error){ 0 }) < 0)
        return NULL;
    job->loan.seat = seat;
    job->loan.placement = atomic_load(&pool->status->placement);
    job->loan.start_ns = now_ns();
    job->base.start.run = lend;
    if (seat_limit_reserve(pool, job->account)) {
        if ((job->loan.granted = loan_table_grant(flow->loans, flow->rank, seat, 0)))
            return &job->base.start;
        seat_limit_unreserve(pool, job->account);
        pool_wake_lenders(pool, flow);
    }
    job_discard(job);
    return NULL;
}

bool lending_inspect(struct worker_state *state, struct flow_cursor *cursor, uint64_t now)
{
    struct pool_job *job = state->job;
    const uint64_t recalled_ns = atomic_load(&job->loan.recalled_ns);
    if (!recalled_ns && is_due_back(job, cursor, now))
        recall(job, now);
    else if (!recalled_ns)
        show_to_idle_ranks(job, cursor);
    /* A client can undo a recall, so the lender may miss one wake-up. Each round makes another. */
    if (must_end(job))
        futex_wake(word_of(job));
    if (!recalled_ns || now < recalled_ns + RETURN_NS)
        return false;
    if (!atomic_exchange(&job->loan.is_overdue, true))
        flow_count(job->flow, COUNT_OVERDUE, 1);
    /* A client that has stopped must not use up a limit that it shares with its user's others. */
    if (atomic_load(&job->account->user->seats.most))
        seat_limit_release(state);
    return true;
}

void lending_write_off(struct worker_state *state)
{
    atomic_store(&state->job->loan.is_written_off, true);
    futex_wake(word_of(state->job));
}

/*
 * Counting a job first keeps the account from draining meanwhile. Admitting a loan after that would
 * watch its flow again, and so keep the account for ever.
 */
struct task *lending_take(struct pool *pool, struct flow *flow, uint32_t seat)
{
    struct account *account = account_of(flow);
    account_begin_job(account);
    struct task *task = atomic_load(&account->closed) ? NULL : grant(pool, flow, seat);
    account_end_job(account);
    return task;
}
