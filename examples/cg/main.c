/* cg: solves Poisson's equation by conjugate gradients, for a case whose solution is known. */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <ws/client.h>

#include "poisson.h"

#define TOLERANCE 1e-10

static ws_client *client;
static ws_range vectors[VECTORS];
static int64_t side = 200, cells;
static uint64_t flags;

static void check(int result)
{
    if (result != 0)
        errx(EXIT_FAILURE, "%s", ws_last_error());
}

static ws_callback_id resolve(const char *name)
{
    ws_callback_id id;
    check(ws_resolve(client, "$ORIGIN/poisson.so", name, &id));
    return id;
}

static void run(ws_callback_id callback, double factor, double *dot)
{
    const struct poisson_args args = { side, factor };
    const ws_job job =
        WS_JOB(.callback = callback, .end = cells, .min_grain = 1024, .ranges = vectors,
               .range_count = VECTORS, .args = &args, .args_size = sizeof args, .result = dot,
               .result_size = dot ? sizeof *dot : 0, .flags = flags);
    check(ws_parallel_for(client, &job));
}

static double known_solution(int64_t i)
{
    return (double)(i * 7919 % 101) / 100 + 1;
}

/* From zero, the first residual and direction are the right-hand side. Returns its square. */
static double pose_problem(void)
{
    double *known = vectors[PRODUCT].data, *residual = vectors[RESIDUAL].data;
    double *direction = vectors[DIRECTION].data, square = 0;
    for (int64_t i = 0; i < cells; i++)
        known[i] = known_solution(i);
    for (int64_t i = 0; i < cells; i++) {
        direction[i] = residual[i] = laplacian(known, i, side, cells);
        square += residual[i] * residual[i];
    }
    return square;
}

/* Returns the number of iterations. */
static int solve(double square)
{
    const ws_callback_id multiply = resolve("multiply"), advance = resolve("advance"),
                         turn = resolve("turn");
    int iterations = 0;
    for (const double goal = square * TOLERANCE * TOLERANCE; square > goal; iterations++) {
        double curvature, next_square;
        run(multiply, 0, &curvature);
        run(advance, square / curvature, &next_square);
        run(turn, next_square / square, NULL);
        square = next_square;
    }
    return iterations;
}

int main(int argc, char **argv)
{
    for (int option; (option = getopt(argc, argv, ":dn:")) != -1 || optind < argc;) {
        char *end = NULL;
        if (option == 'd')
            flags = WS_DETERMINISTIC;
        else if (option != 'n' || (side = strtol(optarg, &end, 10)) < 1 || side > 10000 || *end)
            errx(2, "usage: cg [-d] [-n SIDE], with a SIDE up to 10000; -d gives the same bits "
                    "each time");
    }
    cells = side * side;
    check(ws_connect(NULL, &client));
    for (int i = 0; i < VECTORS; i++) {
        vectors[i] = WS_RANGE((double *)ws_alloc(client, (size_t)cells * sizeof(double)), cells);
        check(!vectors[i].data);
    }

    const int iterations = solve(pose_problem());
    const double *solution = vectors[SOLUTION].data;
    double error = 0;
    for (int64_t i = 0; i < cells; i++)
        if (!(fabs(solution[i] - known_solution(i)) <= error))
            error = fabs(solution[i] - known_solution(i));
    printf("%.17g is the largest error, after %d iterations\n", error, iterations);
    ws_disconnect(client);
    return EXIT_SUCCESS;
}
