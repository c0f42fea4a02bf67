/* tasks_POOL WORKLOAD VARIANT: warms up, then prints the answer and a run's mean nanoseconds. */
#include "bench/tasks/timer.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/clock.h"

#define WARM_UP_NS 100000000
#define MEASURE_NS 250000000

static const struct {
    const char *name;
    struct tree_args args;
} trees[] = {
    { "fib", { TREE_FIB, 34 } },
    { "t1", { TREE_UTS, 1 } },
    { "t3", { TREE_UTS, 3 } },
    { "queens", { TREE_QUEENS, 13 } },
};

static uint64_t *keys;

static uint64_t run(const char *workload)
{
    for (size_t i = 0; i < sizeof trees / sizeof *trees; i++)
        if (strcmp(workload, trees[i].name) == 0)
            return pool_solve(trees[i].args);
    return pool_run(workload);
}

/* A sort's answer is how many keys are in order, provided that they are still the same keys. */
static uint64_t time_once(const char *workload, uint64_t *ns)
{
    const bool sorts = strcmp(workload, "sort") == 0;
    uint64_t checksum = 0;
    for (uint64_t i = 0; sorts && i < SORT_KEYS; i++)
        checksum += burn(keys[i] = burn(i, 3), 1);

    const uint64_t start = now_ns();
    uint64_t answer = run(workload);
    *ns += now_ns() - start;

    for (uint64_t i = 0; sorts && i < SORT_KEYS; i++) {
        checksum -= burn(keys[i], 1);
        answer += i == 0 || keys[i - 1] <= keys[i];
    }
    return checksum ? 0 : answer;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: %s WORKLOAD VARIANT", argv[0]);
    keys = pool_open(argv[2]);
    uint64_t ns = 0, runs = 0;
    const uint64_t answer = time_once(argv[1], &ns);
    /* The first run counts only if it was too long for warming up to matter. */
    if (ns > 10 * (uint64_t)WARM_UP_NS)
        runs = 1;
    while (!runs && ns < WARM_UP_NS)
        time_once(argv[1], &ns);
    for (ns *= runs; ns < MEASURE_NS; runs++)
        if (time_once(argv[1], &ns) != answer)
            errx(EXIT_FAILURE, "the answer changed");
    printf("%" PRIu64 " %" PRIu64 "\n", answer, ns / runs);
    return EXIT_SUCCESS;
}
