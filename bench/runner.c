/*
 * One process of a measurement: run_POOL VARIANT BODY ITEMS SERIAL_ITEMS PERIOD_US. It runs a loop,
 * prints "ready", and reads two times of the monotonic clock and a number of loops. It warms up
 * until the first time, and then runs that many loops or until the second: back to back, each with
 * its serial phase; or one in each period. It checks every item, and prints a struct tally.
 */
#include "bench/runner.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bench/answers.h"
#include "bench/clock.h"

/* The clock costs as much as an empty loop. */
#define EMPTY_LOOPS_PER_LOOK 16

struct run {
    struct body_args args, serial_args;
    uint64_t *items, *serial_items;
    uint64_t sum, period_ns;
};

struct tally {
    uint64_t loops, ns, cpu_ns;
    uint64_t median_ns, p99_ns; /* Of one loop, given a period. */
    uint64_t first_ns;          /* The process's first loop. */
};

uint64_t *runner_alloc(const struct body_args *args)
{
    void *items = mmap(NULL, (size_t)(body_words(args) + 1) * sizeof(uint64_t),
                       PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (items == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return items;
}

static void run_one(struct run *run)
{
    answers_prepare(&run->args, run->items);
    if (pool_run(&run->args, run->items) != run->sum)
        errx(EXIT_FAILURE, "loop %" PRIu64 " has the wrong sum", run->args.loops);
    run->args.loops++;
    if (run->serial_args.count)
        body(&run->serial_args, run->serial_items, 0, run->serial_args.count);
}

static int compare(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* A loop that overruns its period is not made up for. */
static void run_paced(struct run *run, uint64_t end_ns, struct tally *tally)
{
    uint64_t now = now_ns();
    uint64_t *times = calloc(end_ns > now ? (end_ns - now) / run->period_ns + 2 : 1, sizeof *times);
    if (!times)
        err(EXIT_FAILURE, "calloc");
    do {
        const uint64_t due = (now / run->period_ns + 1) * run->period_ns;
        const struct timespec time = { (time_t)(due / 1000000000), (long)(due % 1000000000) };
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
        const uint64_t start = now_ns();
        run_one(run);
        now = now_ns();
        times[tally->loops++] = now - start;
    } while (now < end_ns);
    qsort(times, tally->loops, sizeof *times, compare);
    tally->median_ns = times[tally->loops / 2];
    tally->p99_ns = times[tally->loops * 99 / 100];
    free(times);
}

static uint64_t cpu_ns(void)
{
    return (uint64_t)((double)clock() * 1e9 / CLOCKS_PER_SEC);
}

static struct tally run_until(struct run *run, uint64_t end_ns, uint64_t most_loops)
{
    const uint64_t start_cpu_ns = cpu_ns(), start_ns = now_ns();
    const uint64_t stride = run->args.kind == BODY_EMPTY ? EMPTY_LOOPS_PER_LOOK : 1;
    struct tally tally = { 0 };
    if (run->period_ns)
        run_paced(run, end_ns, &tally);
    else
        do
            run_one(run);
        while (++tally.loops != most_loops && (tally.loops & (stride - 1) || now_ns() < end_ns));
    tally.ns = now_ns() - start_ns;
    tally.cpu_ns = cpu_ns() - start_cpu_ns;
    return tally;
}

static uint64_t parse_kind(const char *name)
{
    static const char *const names[] = { "compute", "triangular", "spiky",  "reduction", "triad",
                                         "stencil", "fill",       "refill", "empty" };
    for (uint64_t kind = 0; kind <= BODY_EMPTY; kind++)
        if (strcmp(name, names[kind]) == 0)
            return kind;
    errx(2, "there is no body '%s'", name);
}

int main(int argc, char **argv)
{
    if (argc != 6 || strtoll(argv[3], NULL, 10) <= 0)
        errx(2, "usage: %s VARIANT BODY ITEMS SERIAL_ITEMS PERIOD_US", argv[0]);
    struct run run = {
        .args = { parse_kind(argv[2]), strtoll(argv[3], NULL, 10), 0 },
        .serial_args = { BODY_COMPUTE, strtoll(argv[4], NULL, 10), 0 },
        .period_ns = 1000 * strtoull(argv[5], NULL, 10),
    };
    run.items = pool_open(argv[1], &run.args);
    run.serial_items = runner_alloc(&run.serial_args);
    run.sum = answers_sum(&run.args);
    answers_lay_out(&run.args, run.items);
    const uint64_t before_ns = now_ns();
    run_one(&run);
    const uint64_t first_ns = now_ns() - before_ns;

    char line[96], *rest;
    if (puts("ready") < 0 || fflush(stdout) || !fgets(line, sizeof line, stdin))
        errx(EXIT_FAILURE, "no times were given");
    const uint64_t start_ns = strtoull(line, &rest, 10), end_ns = strtoull(rest, &rest, 10);
    run_until(&run, start_ns, 0);
    struct tally tally = run_until(&run, end_ns, strtoull(rest, NULL, 10));
    tally.first_ns = first_ns;

    /* The others may still be running, so the check waits for the end of the input. */
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", tally.loops,
           tally.ns, tally.cpu_ns, tally.median_ns, tally.p99_ns, tally.first_ns);
    if (fflush(stdout) || fgets(line, sizeof line, stdin))
        errx(EXIT_FAILURE, "the input goes on");
    const int64_t wrong = answers_find_wrong(&run.args, run.items);
    if (wrong >= 0)
        errx(EXIT_FAILURE, "item %" PRId64 " is wrong after %" PRIu64 " loops", wrong,
             run.args.loops);
    return EXIT_SUCCESS;
}
