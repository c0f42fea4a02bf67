#include "daemon/jobs/fault.h"

#include <dlfcn.h>
#include <signal.h>

#include "daemon/jobs/pool.h"

#define NUDGE_SIGNAL      SIGURG
#define SIGNAL_STACK_SIZE (128 << 10)

static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS };

static struct sigaction earlier_actions[NSIG]; /* The default, or a sanitizer's. */
static pid_t daemon_pid;
static _Thread_local _Atomic(struct post *) contained;

/* In glibc, for C++'s thread_local. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *argument, void *in_object);

/* Returns if the thread is in no job, or belongs to a child that a callback has forked. */
static void stop_if_contained(int fault)
{
    struct post *post = atomic_load_explicit(&contained, memory_order_relaxed);
    if (!post || getpid() != daemon_pid)
        return;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    alarm(FAULT_ALARM_S);
    atomic_store(&post->fault, fault);
    pool_call_patrol(post->pool);
    for (;;)
        pause();
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    (void)context;
    const bool was_sent = info->si_code <= 0;
    if (!was_sent || info->si_pid == daemon_pid)
        stop_if_contained(number);
    sigaction(number, &earlier_actions[number], NULL);
    if (was_sent || number == SIGTRAP || number == SIGSYS) /* The others will recur. */
        raise(number);
}

static void on_nudge(int number)
{
    (void)number;
    const struct post *post = atomic_load_explicit(&contained, memory_order_relaxed);
    if (post && atomic_load_explicit(&post->must_retire, memory_order_relaxed))
        stop_if_contained(FAULT_RETIRED);
}

/* exit() runs the calling thread's destructors first of all, before it has harmed anything. */
static void on_exit_call(void *unused)
{
    (void)unused;
    stop_if_contained(FAULT_EXIT);
}

/* Stands in for the C library's, which would unwind a stack that other threads point into. */
__attribute__((visibility("default"))) void pthread_exit(void *value)
{
    stop_if_contained(FAULT_EXIT);
    ((void (*)(void *))dlsym(RTLD_NEXT, "pthread_exit"))(value);
    abort();
}

void fault_prepare(void)
{
    daemon_pid = getpid();
    const struct sigaction crash = { .sa_sigaction = on_crash,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK };
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &crash, &earlier_actions[crash_signals[i]]);
    const struct sigaction nudge = { .sa_handler = on_nudge, .sa_flags = SA_ONSTACK | SA_RESTART };
    sigaction(NUDGE_SIGNAL, &nudge, NULL);
}

void fault_prepare_thread(struct post *post)
{
    __cxa_thread_atexit_impl(on_exit_call, NULL, &daemon_pid);
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE &&
        (post->signal_stack = malloc(SIGNAL_STACK_SIZE)))
        sigaltstack(&(stack_t){ .ss_sp = post->signal_stack, .ss_size = SIGNAL_STACK_SIZE }, NULL);
}

void fault_contain(struct post *post)
{
    atomic_store_explicit(&contained, post, memory_order_relaxed);
}

void fault_retire(void)
{
    stop_if_contained(FAULT_RETIRED);
    abort();
}

void fault_nudge(const struct post *post)
{
    pthread_kill(post->thread, NUDGE_SIGNAL);
}
