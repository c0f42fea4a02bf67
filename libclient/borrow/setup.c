#include "libclient/borrow/setup.h"

#include <sys/resource.h>

#include "common/base/futex.h"

#define THREADS_SIZE (SCHEDULER_MAX_WORKERS * sizeof(struct borrower_thread))

/* As the daemon's by default, so that a callback can go as deep here as there. */
#define STACK_SIZE       (64 << 20)
#define LEAST_STACK_SIZE (8 << 20)

#define FIRST_LOOK_NS (50 * MILLISECOND)

struct whole_borrower {
    struct borrower borrower;
    struct borrower_monitor monitor;
    sigset_t signal_mask;
    struct whole_borrower *next_disowned;
};

static struct whole_borrower *whole_of(struct borrower *borrower)
{
    return CONTAINER_OF(borrower, struct whole_borrower, borrower);
}

/* The library's threads block every signal but those of their own faults. */
static void fill_signal_mask(sigset_t *mask)
{
    static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
    sigfillset(mask);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(mask, faults[i]);
}

int borrower_start_thread(pthread_t *out, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t mask, own_mask;
    fill_signal_mask(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, &own_mask);
    const int r = pthread_create(out, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &own_mask, NULL);
    if (r == 0)
        pthread_setname_np(*out, name);
    return -r;
}

static void wake_monitor(struct ticker *ticker)
{
    loans_wake_monitor(&CONTAINER_OF(ticker, struct borrower, ticker)->loans);
}

/* Starts with one seat, since the monitor opens and pins the rest. */
static int start_scheduler(struct whole_borrower *whole)
{
    struct borrower *borrower = &whole->borrower;
    struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
    getrlimit(RLIMIT_AS, &limit);
    fill_signal_mask(&whole->signal_mask);
    const struct scheduler_options options = {
        .seat_count = 1,
        .stack_size = limit.rlim_cur == RLIM_INFINITY ? STACK_SIZE : LEAST_STACK_SIZE,
        .loans = borrower_loan_calls(),
        .signal_mask = &whole->signal_mask,
    };
    const struct task_source source = borrower_task_source(borrower);
    return scheduler_new(&options, &source, &borrower->scheduler);
}

static void destroy(struct whole_borrower *whole)
{
    scheduler_free(whole->borrower.scheduler);
    loans_deinit(&whole->borrower.loans);
    if (whole->borrower.threads)
        munmap(whole->borrower.threads, THREADS_SIZE);
    free(whole);
}

int borrower_new(const struct session_source *source, struct session *session,
                 struct borrower **out, struct error *error)
{
    struct whole_borrower *whole = aligned_alloc(alignof(struct whole_borrower), sizeof *whole);
    if (!whole)
        return fail_memory(error);
    memset(whole, 0, sizeof *whole);
    struct borrower *borrower = &whole->borrower;
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        list_init(&borrower->ready[rank]);
    borrower->ticker.wake_reader = wake_monitor;
    whole->monitor.borrower = borrower;
    whole->monitor.source = *source;

    struct seat_map *map = seat_map_new(session, source->max_workers);
    if (map)
        loans_switch(&borrower->loans, map);
    borrower->threads = map_zeros(THREADS_SIZE);
    int r = map && borrower->threads ? start_scheduler(whole) : -ENOMEM;
    if (r == 0)
        r = borrower_start_thread(&whole->monitor.thread, "wsd-monitor", borrower_monitor_main,
                                  &whole->monitor);
    if (r < 0) {
        destroy(whole);
        return fail(error, r, "cannot start threads for local callbacks: %s", strerror(-r));
    }
    *out = borrower;
    return 0;
}

void borrower_await_first_look(struct borrower *borrower)
{
    const _Atomic uint32_t *has_looked = &whole_of(borrower)->monitor.has_looked;
    const uint64_t deadline = now_ns() + FIRST_LOOK_NS;
    while (!atomic_load(has_looked) && futex_wait(has_looked, 0, deadline) != -ETIMEDOUT)
        continue;
}

void borrower_free(struct borrower *borrower)
{
    if (!borrower)
        return;
    struct whole_borrower *whole = whole_of(borrower);
    atomic_store(&whole->monitor.is_stopping, true);
    loans_wake_monitor(&borrower->loans);
    pthread_join(whole->monitor.thread, NULL);
    destroy(whole);
}

/* A child that a worker has forked gets no signal mask and no pinning from the library. */
static void free_this_thread(const struct borrower *borrower)
{
    for (uint32_t i = 0; i < borrower->thread_count; i++) {
        const struct borrower_thread *thread = &borrower->threads[i];
        if (thread->is_outside || thread->shared.current_task != &ws_current_task_)
            continue;
        const struct seat_map_key *key = &borrower->loans.map->key;
        sched_setaffinity(0, sizeof key->allowed, key->allowed);
        sigset_t none;
        sigemptyset(&none);
        pthread_sigmask(SIG_SETMASK, &none, NULL);
    }
}

/* The borrower's memory is kept, since the parent's threads may have been changing it. */
void borrower_disown(struct borrower *borrower)
{
    static struct whole_borrower *volatile disowned; /* So that leak checkers find it. */
    if (!borrower)
        return;
    borrower->is_forked = true;
    free_this_thread(borrower);
    whole_of(borrower)->next_disowned = disowned;
    disowned = whole_of(borrower);
    ws_current_task_ = NULL;
}
