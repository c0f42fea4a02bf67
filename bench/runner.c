/*
 * One process of a measurement: run_POOL VARIANT ITEMS [PERIOD_US]. It prints "ready", reads two
 * times of the monotonic clock, and runs loops until the second: back to back, or one in each
 * period. It then checks every item, and prints how many loops came after the first time, and how
 * many nanoseconds they took together. With a period, it adds the 99th percentile of one loop's.
 */
#include "bench/runner.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "bench/body.h"
#include "bench/clock.h"

uint64_t *runner_alloc(int64_t count)
{
    void *items = mmap(NULL, (size_t)count * sizeof(uint64_t), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (items == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return items;
}

/* Composes the body's step with itself by squaring, which shares no code with the body. */
static void check(const uint64_t *items, int64_t count, uint64_t loops)
{
    uint64_t multiplier = 1, increment = 0, m = BODY_MULTIPLIER, c = BODY_INCREMENT;
    for (uint64_t steps = loops * BODY_STEPS; steps; steps >>= 1) {
        if (steps & 1) {
            multiplier *= m;
            increment = increment * m + c;
        }
        c = c * m + c;
        m *= m;
    }
    for (int64_t i = 0; i < count; i++)
        if (items[i] != (uint64_t)i * multiplier + increment)
            errx(EXIT_FAILURE, "item %" PRId64 " is wrong after %" PRIu64 " loops", i, loops);
}

static uint64_t run_until(uint64_t *items, int64_t count, uint64_t end_ns)
{
    uint64_t loops = 0;
    do {
        pool_run(items, count);
        loops++;
    } while (now_ns() < end_ns);
    return loops;
}

static int compare(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* A loop that overruns its period is not made up for. */
static uint64_t run_paced(uint64_t *items, int64_t count, uint64_t end_ns, uint64_t period_ns,
                          uint64_t *p99_ns)
{
    uint64_t now = now_ns(), loops = 0;
    uint64_t *times = calloc(end_ns > now ? (end_ns - now) / period_ns + 2 : 1, sizeof *times);
    if (!times)
        err(EXIT_FAILURE, "calloc");
    do {
        const uint64_t due = (now / period_ns + 1) * period_ns;
        const struct timespec time = { (time_t)(due / 1000000000), (long)(due % 1000000000) };
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
        const uint64_t start = now_ns();
        pool_run(items, count);
        now = now_ns();
        times[loops++] = now - start;
    } while (now < end_ns);
    qsort(times, loops, sizeof *times, compare);
    *p99_ns = times[loops * 99 / 100];
    free(times);
    return loops;
}

int main(int argc, char **argv)
{
    const int64_t count = argc >= 3 ? strtoll(argv[2], NULL, 10) : 0;
    const uint64_t period_ns = argc >= 4 ? 1000 * strtoull(argv[3], NULL, 10) : 0;
    if (count <= 0)
        errx(2, "usage: %s VARIANT ITEMS [PERIOD_US]", argv[0]);
    uint64_t *items = pool_open(argv[1], count);
    for (int64_t i = 0; i < count; i++)
        items[i] = (uint64_t)i;
    uint64_t warm_up = run_until(items, count, 0);

    char line[64], *rest;
    if (puts("ready") < 0 || fflush(stdout) || !fgets(line, sizeof line, stdin))
        errx(EXIT_FAILURE, "no times were given");
    const uint64_t start_ns = strtoull(line, &rest, 10), end_ns = strtoull(rest, NULL, 10);

    uint64_t p99_ns = 0;
    warm_up += period_ns ? run_paced(items, count, start_ns, period_ns, &p99_ns)
                         : run_until(items, count, start_ns);
    const uint64_t started_ns = now_ns();
    const uint64_t loops = period_ns ? run_paced(items, count, end_ns, period_ns, &p99_ns)
                                     : run_until(items, count, end_ns);
    const uint64_t took_ns = now_ns() - started_ns;

    check(items, count, warm_up + loops);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", loops, took_ns, p99_ns);
    return EXIT_SUCCESS;
}
