/* zoom: MPI ranks with uneven work, which meet after every frame. Run it with mpirun. */
#include <err.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "band.h"

/* MPI_Allreduce() would spin, on a CPU that could be running another rank's loop. */
static uint64_t sum_over_ranks(uint64_t own)
{
    uint64_t sum;
    MPI_Request request;
    MPI_Iallreduce(&own, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD, &request);
    for (int done; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;)
        usleep(100);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return sum;
}

int main(int argc, char **argv)
{
    char *end = "";
    const long frames = argc > 1 ? strtol(argv[1], &end, 10) : 50;
    if (argc > 2 || *end || frames < 1)
        errx(2, "usage: mpirun %s [FRAMES]", argv[0]);
    int rank, ranks;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){ 0 });
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int threads = pool_open();
    sum_over_ranks(0);

    const double start = MPI_Wtime();
    const int64_t pixels = (int64_t)SIDE * SIDE;
    uint64_t own = 0, all = 0;
    for (long frame = 0; frame < frames; frame++) {
        const uint64_t band = pool_iterations(1 - 0.5 * (double)frame / (double)frames,
                                              pixels * rank / ranks, pixels * (rank + 1) / ranks);
        own += band;
        all += sum_over_ranks(band);
    }
    if (rank == 0)
        printf("%" PRIu64 " iterations in %.4f s; rank 0 had %.0f%% of them, and %d threads\n", all,
               MPI_Wtime() - start, 100 * (double)own / (double)all, threads);
    return MPI_Finalize();
}
