/* constructs NAME: warms up, and then prints the mean nanoseconds of one use of that construct. */
#include <err.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/clock.h"

#define WARM_UP_NS 30000000
#define MEASURE_NS 50000000

#define REPEATS 2000
#define CHUNKS  100000
#define QUEENS  11

/* The compiler has to keep this, although it does nothing. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

/* Each of these returns how many uses it has timed, or 0 if its answer is wrong. */

static long regions(void)
{
    for (int i = 0; i < REPEATS; i++) {
#pragma omp parallel
        KEEP(0);
    }
    return REPEATS;
}

static long barriers(void)
{
#pragma omp parallel
    for (int i = 0; i < REPEATS; i++) {
#pragma omp barrier
    }
    return REPEATS;
}

static long chunks(void)
{
    int64_t sum = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : sum)
    for (int i = 0; i < CHUNKS; i++)
        sum += i;
    return sum == (int64_t)CHUNKS * (CHUNKS - 1) / 2 ? CHUNKS : 0;
}

static long reductions(void)
{
    double sum = 0;
    for (int i = 0; i < REPEATS; i++) {
#pragma omp parallel reduction(+ : sum)
        sum += 1;
    }
    return sum == (double)REPEATS * omp_get_max_threads() ? REPEATS : 0;
}

/* NOLINTBEGIN(misc-no-recursion): these two are the usual recursive benchmarks, with no cut-off. */
static long fib_of(int n)
{
    long a, b;
    if (n < 2)
        return n;
#pragma omp task shared(a)
    a = fib_of(n - 1);
#pragma omp task shared(b)
    b = fib_of(n - 2);
#pragma omp taskwait
    return a + b;
}

/* Each square of the next row gets a task, which tests it. */
static long placements(int row, unsigned columns, unsigned left, unsigned right)
{
    long counts[QUEENS] = { 0 }, sum = 0;
    if (row == QUEENS)
        return 1;
    for (int i = 0; i < QUEENS; i++) {
        const unsigned bit = 1U << i;
#pragma omp task shared(counts)
        if (!((columns | left | right) & bit))
            counts[i] = placements(row + 1, columns | bit, (left | bit) << 1, (right | bit) >> 1);
    }
#pragma omp taskwait
    for (int i = 0; i < QUEENS; i++)
        sum += counts[i];
    return sum;
}
/* NOLINTEND(misc-no-recursion) */

static long fib(void)
{
    long answer = 0;
#pragma omp parallel
#pragma omp single
    answer = fib_of(30);
    return answer == 832040;
}

static long queens(void)
{
    long answer = 0;
#pragma omp parallel
#pragma omp single
    answer = placements(0, 0, 0, 0);
    return answer == 2680;
}

static double time_for(long (*run)(void), uint64_t least_ns)
{
    const uint64_t start = now_ns();
    long uses = 0;
    do {
        const long more = run();
        if (!more)
            errx(EXIT_FAILURE, "the answer is wrong");
        uses += more;
    } while (now_ns() - start < least_ns);
    return (double)(now_ns() - start) / (double)uses;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*run)(void);
    } all[] = { { "region", regions },       { "barrier", barriers }, { "chunk", chunks },
                { "reduction", reductions }, { "fib", fib },          { "queens", queens } };
    for (size_t i = 0; argc == 2 && i < sizeof all / sizeof *all; i++) {
        if (strcmp(argv[1], all[i].name) == 0) {
            time_for(all[i].run, WARM_UP_NS);
            printf("%.2f\n", time_for(all[i].run, MEASURE_NS));
            return EXIT_SUCCESS;
        }
    }
    if (argc != 2 || strcmp(argv[1], "start") != 0)
        errx(2, "name a construct, or `start` for one region and no more");
#pragma omp parallel
    KEEP(0);
    return EXIT_SUCCESS;
}
