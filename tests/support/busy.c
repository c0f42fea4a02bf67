#include "tests/support/busy.h"

#include <pthread.h>
#include <sched.h>

#define STEPS        1000
#define STEP_NS      (10 * MICROSECOND)
#define MOST_CALLERS 8

static struct busy *own;
static __thread bool is_caller;

static void count_in(_Atomic uint32_t *count, _Atomic uint32_t *most)
{
    const uint32_t now = ++*count;
    for (uint32_t seen = *most; seen < now && !atomic_compare_exchange_weak(most, &seen, now);)
        continue;
}

static int run_steps(int64_t begin, int64_t end, void *argument)
{
    uint8_t *visits = argument;
    count_in(&own->running, &own->most_running);
    if (!is_caller)
        count_in(&own->helpers, &own->most_helpers);
    for (int64_t i = begin; i < end; i++) {
        for (const uint64_t until = now_ns() + STEP_NS; now_ns() < until;)
            continue;
        if (!is_caller && own->is_stuck)
            for (own->stuck_helpers++; own->is_stuck;)
                continue;
        visits[i]++;
        own->cpus |= UINT64_C(1) << sched_getcpu() % 64;
        own->helper_steps += !is_caller;
    }
    own->helpers -= !is_caller;
    own->running--;
    return 0;
}

static void *run_loops(void *argument)
{
    is_caller = true;
    for (; !own->is_over; own->loops++) {
        if (own->is_resting)
            pause();
        uint8_t visits[STEPS] = { 0 };
        NEED(ws_loop(0, STEPS, run_steps, visits) == 0);
        for (size_t i = 0; i < STEPS; i++)
            NEED(visits[i] == 1);
    }
    return argument;
}

static _Noreturn void run_child(const struct busy_options *options)
{
    if (options->prepare)
        options->prepare();
    pthread_t threads[MOST_CALLERS];
    NEED(options->callers <= MOST_CALLERS);
    for (unsigned i = 1; i < options->callers; i++)
        NEED(pthread_create(&threads[i], NULL, run_loops, NULL) == 0);
    run_loops(NULL);
    for (unsigned i = 1; i < options->callers; i++)
        pthread_join(threads[i], NULL);
    _exit(0);
}

struct busy *busy_start_with(const struct busy_options *options)
{
    test_setenv("WSD_SOCKET", test_format("%s/socket", test_folder()));
    own = process_share(sizeof *own);
    const pid_t pid = process_fork();
    if (pid == 0)
        run_child(options);
    own->pid = pid;
    return own;
}

void busy_check_helped(const struct busy *busy)
{
    const uint64_t loops = busy->loops, steps = busy->helper_steps;
    CHECK_SOON(busy->loops > loops + 3 && busy->helper_steps > steps + STEPS);
}

void busy_stop(struct busy *busy)
{
    busy->is_over = true;
    CHECK_EQ(process_wait(busy->pid), 0);
}

uint64_t count_loans(const struct daemon *daemon, pid_t pid)
{
    const Wsd__Status *status = daemon_status(daemon->socket);
    uint64_t loans = 0;
    for (size_t i = 0; i < status->n_clients; i++)
        loans += (pid_t)status->clients[i]->pid == pid ? status->clients[i]->loans : 0;
    return loans;
}
