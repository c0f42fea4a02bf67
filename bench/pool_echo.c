/* Not a pool: a byte to a process on another CPU and back, over a blocking Unix socket. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/runner.h"

static int ends[2];

static void pin_to_allowed_cpu(int skipped)
{
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    size_t cpu = 0;
    while (cpu < CPU_SETSIZE && (!CPU_ISSET(cpu, &set) || skipped--))
        cpu++;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
}

uint64_t *pool_open(const char *variant, enum body_kind kind, int64_t words)
{
    (void)kind;
    (void)variant;
    const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start the echo");
    pin_to_allowed_cpu(child == 0);
    close(ends[child != 0]);
    if (child != 0)
        return runner_alloc(words);
    for (char byte; read(ends[1], &byte, 1) == 1 && write(ends[1], &byte, 1) == 1;)
        continue;
    _exit(EXIT_SUCCESS);
}

uint64_t pool_run(const struct body_args *args, uint64_t *array)
{
    char byte = 0;
    if (write(ends[0], &byte, 1) != 1 || read(ends[0], &byte, 1) != 1)
        err(EXIT_FAILURE, "the echo has gone");
    return body(args, array, 0, args->count);
}
