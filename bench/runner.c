/*
 * One process of a measurement:
 *
 *     run_POOL VARIANT BODY ITEMS FIRST_SLOW SERIAL_ITEMS PERIOD_US SEED
 *
 * It runs a loop, prints "ready", and reads two times of the monotonic clock and a quota of loops.
 * It warms up until the first time, and then runs until the second, or until it has met a quota
 * that is not 0. Loops run back to back, each with its serial phase; or one in each period. It
 * prints a struct tally, and checks every item.
 */
#include "bench/runner.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "bench/clock.h"
#include "bench/loop_set.h"

/* The clock costs as much as an empty loop. */
#define EMPTY_LOOPS_PER_LOOK 16

struct run {
    struct loop_set set;
    int64_t serial_items;
    uint64_t period_ns, start_ns, end_ns;
    double quota;
};

struct tally {
    double loops; /* In loops of the mean size. */
    uint64_t ns;  /* From the start time, which is the same for all processes. */
    uint64_t cpu_ns;
    uint64_t median_ns, p99_ns; /* Of one loop, given a period. */
    uint64_t first_ns;          /* The process's first loop. */
};

uint64_t *runner_alloc(int64_t words)
{
    void *room = mmap(NULL, (size_t)words * sizeof(uint64_t), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return room;
}

/* Returns the loop's size. */
static double run_one(struct run *run)
{
    const struct loop *loop = loop_set_next(&run->set);
    if (pool_run(&loop->args, loop->array) != loop->sum)
        errx(EXIT_FAILURE, "loop %" PRIu64 " has the wrong sum", loop->args.loops);
    if (run->serial_items)
        run_serial_phase((int64_t)((double)run->serial_items * loop->size));
    return loop->size;
}

static uint64_t cpu_ns(void)
{
    return (uint64_t)((double)clock() * 1e9 / CLOCKS_PER_SEC);
}

/* A loop that is under way at the start or at the end counts for the part of its time between. */
static struct tally run_back_to_back(struct run *run, uint32_t stride)
{
    struct tally tally = { 0 };
    uint64_t start_cpu_ns = 0, now = now_ns();
    while (now < run->end_ns && tally.loops < run->quota) {
        const uint64_t before = now;
        double loops = 0;
        for (uint32_t i = 0; i < stride; i++)
            loops += run_one(run);
        if ((now = now_ns()) <= run->start_ns)
            continue;
        if (!start_cpu_ns)
            start_cpu_ns = cpu_ns();
        if (before < run->start_ns || now > run->end_ns)
            loops *= (double)(MIN(now, run->end_ns) - MAX(before, run->start_ns)) /
                     (double)(now - before);
        tally.loops += loops;
    }
    tally.ns = MIN(now, run->end_ns) - run->start_ns;
    tally.cpu_ns = cpu_ns() - start_cpu_ns;
    return tally;
}

static int compare(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* A loop that overruns its period is not made up for. */
static struct tally run_paced(struct run *run)
{
    uint64_t *times = calloc((run->end_ns - run->start_ns) / run->period_ns + 3, sizeof *times);
    if (!times)
        err(EXIT_FAILURE, "calloc");
    size_t count = 0;
    const uint64_t start_cpu_ns = cpu_ns();
    for (uint64_t now = now_ns(); !count || now < run->end_ns;) {
        const uint64_t due = (now / run->period_ns + 1) * run->period_ns;
        const struct timespec time = { (time_t)(due / 1000000000), (long)(due % 1000000000) };
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
        const uint64_t start = now_ns();
        run_one(run);
        now = now_ns();
        if (now >= run->start_ns)
            times[count++] = now - start;
    }
    qsort(times, count, sizeof *times, compare);
    const struct tally tally = { .loops = (double)count,
                                 .ns = run->end_ns - run->start_ns,
                                 .cpu_ns = cpu_ns() - start_cpu_ns,
                                 .median_ns = times[count / 2],
                                 .p99_ns = times[count * 99 / 100] };
    free(times);
    return tally;
}

static enum body_kind parse_kind(const char *name)
{
    static const char *const names[] = { "compute", "triangular", "reduction", "jump", "triad",
                                         "stencil", "fill",       "refill",    "empty" };
    for (enum body_kind kind = 0; kind <= BODY_EMPTY; kind++)
        if (strcmp(name, names[kind]) == 0)
            return kind;
    errx(2, "there is no body '%s'", name);
}

static void await_times(struct run *run)
{
    char line[96], *rest;
    if (puts("ready") < 0 || fflush(stdout) || !fgets(line, sizeof line, stdin))
        errx(EXIT_FAILURE, "no times were given");
    run->start_ns = strtoull(line, &rest, 10);
    run->end_ns = strtoull(rest, &rest, 10);
    const double quota = strtod(rest, NULL);
    run->quota = quota > 0 ? quota : INFINITY;
}

int main(int argc, char **argv)
{
    if (argc != 8 || strtoll(argv[3], NULL, 10) <= 0)
        errx(2, "usage: %s VARIANT BODY ITEMS FIRST_SLOW SERIAL_ITEMS PERIOD_US SEED", argv[0]);
    struct run run = { .serial_items = strtoll(argv[5], NULL, 10),
                       .period_ns = 1000 * strtoull(argv[6], NULL, 10) };
    /* Paced loops are judged by their times one by one, so they all cost the same. */
    const struct loop_shape shape = { parse_kind(argv[2]), strtoll(argv[3], NULL, 10),
                                      strtoll(argv[4], NULL, 10), run.period_ns > 0 };
    const int64_t words = loop_set_init(&run.set, shape, strtoull(argv[7], NULL, 10));
    loop_set_lay_out(&run.set, pool_open(argv[1], shape.kind, words));
    const uint64_t before_ns = now_ns();
    run_one(&run);
    const uint64_t first_ns = now_ns() - before_ns;

    await_times(&run);
    const uint32_t stride = shape.kind == BODY_EMPTY ? EMPTY_LOOPS_PER_LOOK : 1;
    struct tally tally = run.period_ns ? run_paced(&run) : run_back_to_back(&run, stride);
    tally.first_ns = first_ns;
    printf("%f %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %f\n", tally.loops,
           tally.ns, tally.cpu_ns, tally.median_ns, tally.p99_ns, tally.first_ns,
           loop_set_pooled_part(&run.set));

    /* The others may still be running, so the check waits for the end of the input. */
    if (fflush(stdout) || getchar() != EOF)
        errx(EXIT_FAILURE, "the input goes on");
    if (!loop_set_is_right(&run.set))
        errx(EXIT_FAILURE, "an item is wrong after %" PRIu64 " loops", run.set.runs);
    return EXIT_SUCCESS;
}
