#include "daemon/lifecycle/reexec.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "common/base/util.h"
#include "common/sched/scheduler.h"
#include "daemon/faults/fault.h"
#include "daemon/modules/shared_locks.h"
#include "daemon/modules/static_tls.h"

/*
 * The environment variable that passes state to the new process, as a list of numbers. The first is
 * the listener's descriptor, negated if the daemon must not remove its file. The rest are the
 * settings, whose layout is the same on both sides, since both are the same program.
 */
#define VARIABLE      "WSD_RENEWAL"
#define SETTING_COUNT (sizeof(struct settings) / sizeof(uint64_t))

/*
 * What execve() needs. It is prepared in advance, since a damaged process may be unable to
 * allocate. The control thread writes it, and whichever thread gets SIGALRM reads it.
 */
static struct {
    char **argv, **envp;
    const struct listener *listener;
    char variable[sizeof VARIABLE + 24 * (1 + SETTING_COUNT)];
} successor;

void reexec_save_settings(const struct settings *settings)
{
    const struct listener *listener = successor.listener;
    uint64_t numbers[SETTING_COUNT];
    memcpy(numbers, settings, sizeof numbers);
    char *end = successor.variable;
    end += sprintf(end, VARIABLE "=%d", listener->file.st_ino ? listener->fd : -listener->fd);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        end += sprintf(end, " %" PRIu64, numbers[i]);
}

bool reexec_inherit(struct listener *listener, struct settings *settings)
{
    char *text = getenv(VARIABLE);
    const int value = text ? (int)strtol(text, &text, 10) : 0;
    uint64_t numbers[SETTING_COUNT];
    for (size_t i = 0; value && i < SETTING_COUNT; i++)
        numbers[i] = strtoull(text, &text, 10);
    unsetenv(VARIABLE);
    if (!value || listener_adopt(listener, abs(value), value > 0) < 0)
        return false;
    memcpy(settings, numbers, sizeof numbers);
    /* Modules may have left descriptors open. */
    close_range(STDERR_FILENO + 1, (unsigned)listener->fd - 1, 0);
    closefrom(listener->fd + 1);
    prctl(PR_SET_NAME, "wsd");
    return true;
}

void reexec_now(void)
{
    alarm(0);
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    if (gettid() != getpid() && sched_getaffinity(getpid(), sizeof cpus, cpus) == 0)
        /* This may be a pinned worker, whose affinity the new process must not inherit. */
        sched_setaffinity(0, sizeof cpus, cpus);
    if (successor.envp && fcntl(successor.listener->fd, F_SETFD, 0) == 0)
        execve("/proc/self/exe", successor.argv, successor.envp);
    _exit(EXIT_FAILURE);
}

static void on_alarm(int number)
{
    (void)number;
    static const char line[] = "wsd: wedged by a lock that a retired thread held; restarting\n";
    TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, sizeof line - 1));
    reexec_now();
}

void reexec_prepare(char **argv, const struct listener *listener)
{
    successor.argv = argv;
    successor.listener = listener;
    successor.envp = static_tls_environment(successor.variable);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_NODEFER }, NULL);
}

void reexec_check_locks(void)
{
    alarm(FAULT_ALARM_S);
    shared_locks_await();
    fault_call_off_alarm();
}
