#include "daemon/control/detach.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/sched/scheduler.h"
#include "proto/util.h"

#define MAX_OLD_LOG_SIZE (1 << 20)

void detach_from_inheritance(void)
{
    closefrom(STDERR_FILENO + 1);
    cpu_set_t all[MAX_CPUS / CPU_SETSIZE];
    memset(all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, all);
    umask(077);
}

int detach_from_parent(const char *socket_path, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.log", socket_path);
    /* The last daemon's words may say why it died, so they are kept unless there are too many. */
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
