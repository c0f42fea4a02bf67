/*
 * The C library's calls whose effect depends on the kernel's thread. A new thread or process would
 * inherit a seat's pinning, and a change of credentials would miss the caller's home. So a member
 * goes home before it makes one.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <grp.h>
#include <spawn.h>
#include <stdio.h>

#include "wsrun/members/confine.h"
#include "wsrun/members/wait.h"

/* Returns the calling member; or NULL, also in a signal handler on a home whose member is away. */
static struct member *calling_member(void)
{
    const struct carrier *carrier = current_member ? member_carrier(current_member) : NULL;
    return carrier && carrier->tid == gettid() ? current_member : NULL;
}

static void go_home(void)
{
    member_go_home(calling_member());
}

/* The first member is never on a seat, and may have to wait long for its home. */
static void unpin(void)
{
    struct member *member = calling_member();
    if (member && !member_is_first(member))
        member_go_home(member);
    if (member)
        confine_lift(member->group);
}

/* A library that is linked against this one may have put it after the C library. */
static void *find_next(_Atomic(void *) *next, const char *name)
{
    void *function = atomic_load(next);
    if (!function && !(function = dlsym(RTLD_NEXT, name)))
        function = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), name);
    atomic_store(next, function);
    return function;
}

/*
 * The real function is found at start-up. Later, dlsym() would wait for any dlopen() whose
 * constructors are running, and one of those may be waiting for the caller.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists. */
#define WRAP(prepare, type, name, parameters, ...)                                                 \
    static _Atomic(void *) next_##name;                                                            \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        find_next(&next_##name, #name);                                                            \
    }                                                                                              \
    __attribute__((visibility("default"))) type name parameters                                    \
    {                                                                                              \
        prepare();                                                                                 \
        return ((__typeof__(name) *)find_next(&next_##name, #name))(__VA_ARGS__);                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define SPAWN_PARAMETERS                                                                           \
    (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,                     \
     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])

WRAP(unpin, int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*start)(void *), void *arg),
     thread, attributes, start, arg)
WRAP(unpin, int, posix_spawn, SPAWN_PARAMETERS, pid, path, actions, attributes, argv, envp)
WRAP(unpin, int, posix_spawnp, SPAWN_PARAMETERS, pid, path, actions, attributes, argv, envp)
WRAP(unpin, int, system, (const char *command), command)
WRAP(unpin, FILE *, popen, (const char *command, const char *mode), command, mode)
WRAP(unpin, int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t *set), pid, size, set)

WRAP(go_home, int, setuid, (uid_t user), user)
WRAP(go_home, int, seteuid, (uid_t user), user)
WRAP(go_home, int, setreuid, (uid_t real, uid_t effective), real, effective)
WRAP(go_home, int, setresuid, (uid_t real, uid_t effective, uid_t saved), real, effective, saved)
WRAP(go_home, int, setgid, (gid_t group), group)
WRAP(go_home, int, setegid, (gid_t group), group)
WRAP(go_home, int, setregid, (gid_t real, gid_t effective), real, effective)
WRAP(go_home, int, setresgid, (gid_t real, gid_t effective, gid_t saved), real, effective, saved)
WRAP(go_home, int, setgroups, (size_t count, const gid_t *groups), count, groups)
WRAP(go_home, int, initgroups, (const char *user, gid_t group), user, group)

/* A member that yields is waiting for another, which may be waiting for its carrier. */
__attribute__((visibility("default"))) int sched_yield(void)
{
    struct member *member = current_member;
    const bool may_switch =
        member && (group_has_ready(member->group) || member_keeps_first_waiting(member));
    return may_switch && calling_member() && member_yield(member) ? 0
                                                                  : (int)syscall(SYS_sched_yield);
}

/* Handlers that were registered later run earlier, but none of those has forked yet. */
__attribute__((constructor)) static void unpin_before_forks(void)
{
    pthread_atfork(unpin, NULL, NULL);
}
