/*
 * The C library's calls whose effect depends on the kernel's thread. A new thread or process would
 * inherit a seat's pinning, and a change of credentials would miss the caller's home. So a member
 * goes home before it makes one.
 */
#include <dlfcn.h>
#include <grp.h>
#include <spawn.h>
#include <stdio.h>

#include "wsrun/members/wait.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists. */
#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static _Atomic(void *) next_;                                                              \
        if (!atomic_load(&next_))                                                                  \
            atomic_store(&next_, dlsym(RTLD_NEXT, #name));                                         \
        (__typeof__(name) *)atomic_load(&next_);                                                   \
    })

#define AT_HOME(type, name, parameters, ...)                                                       \
    __attribute__((visibility("default"))) type name parameters                                    \
    {                                                                                              \
        member_go_home(current_member);                                                            \
        return NEXT(name)(__VA_ARGS__);                                                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define SPAWN_PARAMETERS                                                                           \
    (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,                     \
     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])

AT_HOME(int, pthread_create,
        (pthread_t * thread, const pthread_attr_t *attributes, void *(*start)(void *), void *arg),
        thread, attributes, start, arg)
AT_HOME(int, posix_spawn, SPAWN_PARAMETERS, pid, path, actions, attributes, argv, envp)
AT_HOME(int, posix_spawnp, SPAWN_PARAMETERS, pid, path, actions, attributes, argv, envp)
AT_HOME(int, system, (const char *command), command)
AT_HOME(FILE *, popen, (const char *command, const char *mode), command, mode)
AT_HOME(int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t *set), pid, size, set)

AT_HOME(int, setuid, (uid_t user), user)
AT_HOME(int, seteuid, (uid_t user), user)
AT_HOME(int, setreuid, (uid_t real, uid_t effective), real, effective)
AT_HOME(int, setresuid, (uid_t real, uid_t effective, uid_t saved), real, effective, saved)
AT_HOME(int, setgid, (gid_t group), group)
AT_HOME(int, setegid, (gid_t group), group)
AT_HOME(int, setregid, (gid_t real, gid_t effective), real, effective)
AT_HOME(int, setresgid, (gid_t real, gid_t effective, gid_t saved), real, effective, saved)
AT_HOME(int, setgroups, (size_t count, const gid_t *groups), count, groups)
AT_HOME(int, initgroups, (const char *user, gid_t group), user, group)

/* A member that yields is waiting for another, which may be waiting for its carrier. */
__attribute__((visibility("default"))) int sched_yield(void)
{
    return current_member && member_yield(current_member) ? 0 : (int)syscall(SYS_sched_yield);
}

static void go_home(void)
{
    member_go_home(current_member);
}

/* Handlers that were registered later run earlier, but none of those has forked yet. */
__attribute__((constructor)) static void go_home_before_forks(void)
{
    pthread_atfork(go_home, NULL, NULL);
}
