#include "common/base/child.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/base/descriptor.h"
#include "common/base/util.h"

static int start(const char *path, char *const *argv, char *const *envp, int fd, int output,
                 pid_t *pid)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int r = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (r == 0)
        r = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (r == 0 && fd >= 0)
        r = posix_spawn_file_actions_adddup2(&actions, fd, CHILD_FD);
    if (r == 0)
        r = posix_spawn(pid, path, &actions, &attributes, argv, envp);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

int child_run(const char *path, char *const *argv, char *const *envp, int fd, int *status,
              struct error *output)
{
    /*
     * The output goes to a memfd. A pipe would not reach its end while it was open in any process
     * that another thread forks meanwhile.
     */
    CLEANUP(closep) const int printed = fd_above_stdio(memfd_create("wsd-output", MFD_CLOEXEC));
    pid_t pid = 0;
    const int r = printed < 0 ? negative_errno() : start(path, argv, envp, fd, printed, &pid);
    if (r < 0)
        return fail(output, r, "cannot run %s: %s", path, strerror(-r));

    *status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, status, 0));
    ssize_t length = pread(printed, output->text, sizeof output->text - 1, 0);
    while (length > 0 && output->text[length - 1] == '\n')
        length--;
    output->text[MAX(length, 0)] = '\0';
    return 0;
}
