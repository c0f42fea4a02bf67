/* tasks_POOL WORKLOAD VARIANT: warms up, then prints the answer and a run's mean nanoseconds. */
#include "bench/tasks/timer.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/clock.h"

#define WARM_UP_NS 30000000
#define MEASURE_NS 100000000

static const struct {
    const char *name;
    struct tree_args args;
} trees[] = {
    { "fib", { TREE_FIB, 34 } },
    { "t1", { TREE_UTS, 1 } },
    { "t3", { TREE_UTS, 3 } },
    { "queens", { TREE_QUEENS, 13 } },
};

static uint64_t run(const char *workload)
{
    for (size_t i = 0; i < sizeof trees / sizeof *trees; i++)
        if (strcmp(workload, trees[i].name) == 0)
            return pool_solve(trees[i].args);
    return pool_run(workload);
}

static uint64_t time_once(const char *workload, uint64_t *ns)
{
    const uint64_t start = now_ns(), answer = run(workload);
    *ns += now_ns() - start;
    return answer;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: %s WORKLOAD VARIANT", argv[0]);
    pool_open(argv[2]);
    uint64_t ns = 0, runs = 0;
    const uint64_t answer = time_once(argv[1], &ns);
    /* The first run counts only if it was too long for warming up to matter. */
    if (ns > MEASURE_NS)
        runs = 1;
    while (!runs && ns < WARM_UP_NS)
        time_once(argv[1], &ns);
    for (ns *= runs; ns < MEASURE_NS; runs++)
        if (time_once(argv[1], &ns) != answer)
            errx(EXIT_FAILURE, "the answer changed");
    printf("%" PRIu64 " %" PRIu64 "\n", answer, ns / runs);
    return EXIT_SUCCESS;
}
