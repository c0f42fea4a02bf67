#include "daemon/control/probe.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/child.h"
#include "proto/module.h"

#define TIME_LIMIT_S 10

/* Exit statuses that a constructor which calls exit() is unlikely to pick. */
#define PROBE_PASSED  171
#define PROBE_REFUSED 172

int probe_module(int fd, struct error *error)
{
    char *const argv[] = { "wsd", PROBE_ARGUMENT, NULL };
    int status;
    const int r = child_run("/proc/self/exe", argv, environ, fd, &status, error);
    if (r < 0)
        return r;
    if (WIFEXITED(status) && WEXITSTATUS(status) == PROBE_PASSED)
        return 0;

    const char *colon = error->text[0] ? ": " : "";
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        error_prefix(error, "it took over %d s to load and unload%s", TIME_LIMIT_S, colon);
    else if (WIFSIGNALED(status))
        error_prefix(error, "it crashed on trial (%s)%s", strsignal(WTERMSIG(status)), colon);
    else if (WEXITSTATUS(status) != PROBE_REFUSED)
        error_prefix(error, "it exited on trial, with status %d%s", WEXITSTATUS(status), colon);
    return -ENOEXEC;
}

_Noreturn void probe_main(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    alarm(TIME_LIMIT_S);

    struct module module;
    struct error error;
    if (module_load(&module, CHILD_FD, &error) < 0) {
        fputs(error.text, stderr);
        _exit(PROBE_REFUSED);
    }
    module_unload(&module);
    _exit(PROBE_PASSED);
}
