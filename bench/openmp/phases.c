/*
 * phases region|barrier COUNT: runs that many phases of work, each as a region or with a barrier
 * after it. The work only lets the other threads run, as they would meanwhile on CPUs of their own.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#define YIELDS_PER_PHASE 30

static void work(void)
{
    for (int i = 0; i < YIELDS_PER_PHASE; i++)
        thrd_yield();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: %s region|barrier COUNT", argv[0]);
    const long count = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "region") == 0) {
        for (long i = 0; i < count; i++) {
#pragma omp parallel
            work();
        }
        return EXIT_SUCCESS;
    }
#pragma omp parallel
    for (long i = 0; i < count; i++) {
        work();
#pragma omp barrier
    }
    return EXIT_SUCCESS;
}
