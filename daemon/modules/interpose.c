#include "daemon/modules/interpose.h"

#include <dlfcn.h>
#include <err.h>
#include <error.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <threads.h>

#include "common/base/util.h"
#include "common/loader/plugin.h"
#include "daemon/modules/module_set.h"
#include "daemon/modules/thread_data.h"

#define EXPORTED __attribute__((visibility("default")))

/* The C library's version of a function that this file overrides. It is looked up once. */
#define ORIGINAL(function)                                                                         \
    ({                                                                                             \
        static _Atomic(void *) original;                                                           \
        if (!original)                                                                             \
            original = dlsym(RTLD_NEXT, #function);                                                \
        (__typeof__(&(function)))atomic_load(&original);                                           \
    })

static struct loaded_module *current_module(void)
{
    return loaded_module_of(module_env_current());
}

/* ---- Exiting ---- */

/*
 * Stops the thread before it reaches the real exit(). Since glibc 2.41 that begins by taking a
 * lock, which a stopped thread would never release.
 */
EXPORTED void exit(int status)
{
    fault_stop_thread(FAULT_EXIT);
    ORIGINAL(exit)(status);
    abort();
}

EXPORTED void quick_exit(int status)
{
    fault_stop_thread(FAULT_EXIT);
    ORIGINAL(quick_exit)(status);
    abort();
}

/*
 * The C library's own calls of exit() bypass the one above. So the functions that print a message
 * and exit are replaced too.
 */

EXPORTED void verr(int status, const char *format, va_list arguments)
{
    vwarn(format, arguments);
    exit(status);
}

EXPORTED void verrx(int status, const char *format, va_list arguments)
{
    vwarnx(format, arguments);
    exit(status);
}

/* NOLINTBEGIN(clang-analyzer-valist.Unterminated): these two never return. */
EXPORTED void err(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    verr(status, format, arguments);
}

EXPORTED void errx(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    verrx(status, format, arguments);
}
/* NOLINTEND(clang-analyzer-valist.Unterminated) */

__attribute__((format(printf, 3, 4))) static void module_error(int status, int number,
                                                               const char *format, ...)
{
    struct error message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    error(0, number, "%s", message.text);
    if (status)
        exit(status);
}

__attribute__((format(printf, 5, 6))) static void module_error_at_line(int status, int number,
                                                                       const char *file,
                                                                       unsigned line,
                                                                       const char *format, ...)
{
    struct error message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    module_error(status, number, "%s:%u: %s", file, line, message.text);
}

/*
 * Stops a worker for good. The real pthread_exit() would unwind its stack, which other threads
 * point into.
 */
EXPORTED void pthread_exit(void *value)
{
    if (fault_is_in_callback())
        fault_stop_thread(FAULT_EXIT);
    ORIGINAL(pthread_exit)(value);
    abort();
}

static void module_thrd_exit(int value)
{
    pthread_exit((void *)(intptr_t)value);
}

/* ---- Threads ---- */

/* The linker defines these as the bounds of the program's own code. */
extern const char __executable_start[], etext[]; /* NOLINT(bugprone-reserved-identifier) */

/*
 * Whether a thread's start function is the daemon's own. A callback that blocks makes the daemon
 * start a spare worker, which must not count as a thread of the module's.
 */
static bool is_daemons_code(void *(*run)(void *))
{
    return (uintptr_t)run >= (uintptr_t)__executable_start && (uintptr_t)run < (uintptr_t)etext;
}

EXPORTED int pthread_create(pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
                            void *argument)
{
    struct loaded_module *module = is_daemons_code(run) ? NULL : current_module();
    return module ? thread_group_start(&module->set->threads, ORIGINAL(pthread_create), out,
                                       attributes, run, argument)
                  : ORIGINAL(pthread_create)(out, attributes, run, argument);
}

/*
 * `run` really returns an int. The ABI leaves that in the low bits of the thread's result, which is
 * where thrd_join() takes it from.
 */
static int module_thrd_create(thrd_t *out, void *(*run)(void *), void *argument)
{
    return pthread_create(out, NULL, run, argument) == 0 ? thrd_success : thrd_error;
}

static int module_tss_create(tss_t *out, void (*destroy)(void *))
{
    return thread_data_create_key(out, destroy) == 0 ? thrd_success : thrd_error;
}

static int module_tss_set(tss_t key, void *value)
{
    return thread_data_set(key, value) == 0 ? thrd_success : thrd_error;
}

/*
 * Never blocks the signals that containment needs. A crash whose signal is blocked would end the
 * daemon.
 */
static int module_pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    sigset_t harmless;
    if (set && how != SIG_UNBLOCK) {
        harmless = *set;
        fault_remove_own_signals(&harmless);
        set = &harmless;
    }
    return pthread_sigmask(how, set, old);
}

static int module_sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    const int r = module_pthread_sigmask(how, set, old);
    errno = r ? r : errno;
    return r ? -1 : 0;
}

/* These two unpin the worker first, so that the scheduler knows to pin it again. */

static int module_sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *cpus)
{
    module_env_unpin();
    return sched_setaffinity(pid, size, cpus);
}

static int module_pthread_setaffinity(pthread_t thread, size_t size, const cpu_set_t *cpus)
{
    module_env_unpin();
    return pthread_setaffinity_np(thread, size, cpus);
}

/* ---- Child processes ---- */

/*
 * Unpins this thread and unblocks the daemon's signals, so that a child inherits neither
 * restriction. Returns the old signal mask.
 */
static sigset_t prepare_to_spawn(void)
{
    sigset_t unblocked, old;
    module_env_control_signals(&unblocked);
    module_env_unpin();
    pthread_sigmask(SIG_UNBLOCK, &unblocked, &old);
    return old;
}

static void restore_mask(const sigset_t *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const *argv, char *const *envp)
{
    CLEANUP(restore_mask) const sigset_t mask = prepare_to_spawn();
    return ORIGINAL(posix_spawn)(pid, path, actions, attributes, argv, envp);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const *argv, char *const *envp)
{
    CLEANUP(restore_mask) const sigset_t mask = prepare_to_spawn();
    return ORIGINAL(posix_spawnp)(pid, file, actions, attributes, argv, envp);
}

EXPORTED int system(const char *command)
{
    CLEANUP(restore_mask) const sigset_t mask = prepare_to_spawn();
    return ORIGINAL(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    CLEANUP(restore_mask) const sigset_t mask = prepare_to_spawn();
    return ORIGINAL(popen)(command, mode);
}

static void reset_signals_in_child(void)
{
    sigset_t blocked;
    module_env_control_signals(&blocked);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&blocked, number) || number == SIGPIPE || number == SIGALRM)
            signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);
}

/* ---- The locale ---- */

static bool is_locale_fixed; /* Set before any thread is started. */

/*
 * Sets the locale of the current module alone. Outside a module the caller is a shared library,
 * which may only query the locale, so that it stays "C" for all clients.
 */
EXPORTED char *setlocale(int category, const char *name)
{
    struct loaded_module *module = current_module();
    if (module)
        return locale_choose(&module->locales, category, name);
    return ORIGINAL(setlocale)(category, is_locale_fixed ? NULL : name);
}

/* Makes LC_GLOBAL_LOCALE stand for the module's own locale, and not for the daemon's. */
static locale_t module_uselocale(locale_t locale)
{
    const struct module_env *module = module_env_current();
    locale_t own = module ? atomic_load(&module->locale) : (locale_t)0;
    locale_t old = uselocale(own && locale == LC_GLOBAL_LOCALE ? own : locale);
    return old == own ? LC_GLOBAL_LOCALE : old;
}

/* ---- Plugins ---- */

/*
 * Opens a plugin for the calling object. After a tail call, as from a constructor, the return
 * address is not in that object, so the current module stands in for it.
 */
static void *module_dlopen(const char *name, int flags)
{
    const struct loaded_object *caller = loaders_find((uintptr_t)__builtin_return_address(0));
    return plugin_open(caller || !current_module() ? caller : current_module()->object, name,
                       flags);
}

/* ---- Streams ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier): these are glibc's list of open streams. */
void *_IO_iter_begin(void);
void _IO_list_lock(void);
void _IO_list_unlock(void);
/* NOLINTEND(bugprone-reserved-identifier) */

/*
 * Makes fflush(NULL) skip the streams that are locked. It would otherwise wait for another client's
 * stream, whose thread may have been stopped.
 */
static int module_fflush(FILE *stream)
{
    if (stream)
        return fflush(stream);
    int r = 0;
    _IO_list_lock();
    for (stream = _IO_iter_begin(); stream; stream = stream->_chain) {
        if (ftrylockfile(stream) != 0)
            continue;
        if (__fpending(stream) && fflush_unlocked(stream) != 0)
            r = EOF;
        funlockfile(stream);
    }
    _IO_list_unlock();
    return r;
}

/*
 * Turns off locking for the streams that are still locked when the daemon exits. Newer versions of
 * exit() would wait for a stream that a stopped thread holds.
 */
static void unlock_streams(void)
{
    _IO_list_lock();
    for (FILE *stream = _IO_iter_begin(); stream; stream = stream->_chain) {
        if (ftrylockfile(stream) == 0)
            funlockfile(stream);
        else
            __fsetlocking(stream, FSETLOCKING_BYCALLER);
    }
    _IO_list_unlock();
}

const struct redirect *interpose_redirects(void)
{
    static const struct redirect redirects[] = {
        REDIRECT("pthread_key_create", thread_data_create_key),
        REDIRECT("__pthread_key_create", thread_data_create_key),
        REDIRECT("pthread_key_delete", thread_data_delete_key),
        REDIRECT("pthread_getspecific", thread_data_get),
        REDIRECT("pthread_setspecific", thread_data_set),
        REDIRECT("tss_create", module_tss_create),
        REDIRECT("tss_delete", thread_data_delete_key),
        REDIRECT("tss_get", thread_data_get),
        REDIRECT("tss_set", module_tss_set),
        REDIRECT("__cxa_thread_atexit", thread_data_at_exit),
        REDIRECT("__cxa_thread_atexit_impl", thread_data_at_exit),
        REDIRECT("thrd_create", module_thrd_create),
        REDIRECT("thrd_exit", module_thrd_exit),
        REDIRECT("pthread_sigmask", module_pthread_sigmask),
        REDIRECT("sigprocmask", module_sigprocmask),
        REDIRECT("sched_setaffinity", module_sched_setaffinity),
        REDIRECT("pthread_setaffinity_np", module_pthread_setaffinity),
        REDIRECT("uselocale", module_uselocale),
        REDIRECT("dlopen", module_dlopen),
        REDIRECT("fflush", module_fflush),
        REDIRECT("error", module_error),
        REDIRECT("error_at_line", module_error_at_line),
        REDIRECT("vfork", fork), /* Unlike vfork(), fork() runs the fork handlers. */
        { .more = plugin_redirects },
    };
    return redirects;
}

void interpose_prepare(void)
{
    is_locale_fixed = true;
    atexit(unlock_streams);
    pthread_atfork(module_env_unpin, NULL, reset_signals_in_child);
}
