#include "daemon/lifecycle/detach.h"

#include <fcntl.h>
#include <hwloc.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/util.h"
#include "common/sched/scheduler.h"
#include "proto/wire/paths.h"

#define MAX_OLD_LOG_SIZE (1 << 20)

/* Slurm lists a hexadecimal mask for each task on the node, with commas between them. */
static void add_slurm_masks(cpu_set_t *cpus, size_t size, const char *list)
{
    CLEANUP(freep) char *masks = list ? strdup(list) : NULL;
    hwloc_bitmap_t bits = hwloc_bitmap_alloc();
    for (char *rest = masks, *mask; bits && (mask = strsep(&rest, ","));) {
        if (strncmp(mask, "0x", 2) != 0 || hwloc_bitmap_taskset_sscanf(bits, mask) < 0)
            continue;
        for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
            if (hwloc_bitmap_isset(bits, (unsigned)cpu))
                CPU_SET_S(cpu, size, cpus);
    }
    hwloc_bitmap_free(bits);
}

/*
 * Lets the daemon run on every CPU, except inside a batch system's job. Where the batch system uses
 * no cpusets, affinity is all that keeps its job on the CPUs that it was allocated.
 */
static void widen_affinity(void)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    memset(cpus, 0xff, sizeof cpus);
    if (paths_getenv("SLURM_JOB_ID") || paths_getenv("PBS_JOBID") || paths_getenv("LSB_JOBID")) {
        sched_getaffinity(0, sizeof cpus, cpus);
        add_slurm_masks(cpus, sizeof cpus, paths_getenv("SLURM_CPU_BIND_LIST"));
    }
    sched_setaffinity(0, sizeof cpus, cpus);
}

void detach_from_inheritance(void)
{
    closefrom(STDERR_FILENO + 1);
    widen_affinity();
    umask(077);
}

int detach_from_parent(const char *socket_path, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.log", socket_path);
    /* The old log may say why the last daemon died, so it is kept unless it is too long. */
    struct stat status;
    const bool is_long = stat(path, &status) == 0 && status.st_size > MAX_OLD_LOG_SIZE;
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | (is_long ? O_TRUNC : 0);
    CLEANUP(closep) const int log = open(path, flags, 0600);
    if (log < 0)
        return fail_errno(error, "cannot create %s: %m", path);
    CLEANUP(closep) const int nothing = open("/dev/null", O_RDONLY);
    if (nothing < 0 || chdir("/") < 0)
        return fail_errno(error, "cannot detach: %m");

    const pid_t child = fork();
    if (child < 0)
        return fail_errno(error, "cannot fork: %m");
    if (child > 0)
        _exit(EXIT_SUCCESS);
    setsid();
    dup2(nothing, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    return 0;
}
