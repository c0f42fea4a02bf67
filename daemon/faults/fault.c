#include "daemon/faults/fault.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unwind.h>

#include "common/base/futex.h"
#include "common/base/process.h"
#include "daemon/faults/module_env.h"

#define INTERRUPT_SIGNAL  SIGURG
#define SIGNAL_STACK_SIZE (128 << 10)

/* How long a suspended thread waits for its stop to be confirmed. */
#define SUSPENSION_NS (20 * MILLISECOND)

/* How overdue a thread is when STOP_IN_MODULE, and then STOP_ANYWHERE, gives way to the next. */
#define IN_MODULE_NS (100 * MILLISECOND)
#define ANYWHERE_NS  (3 * SECOND)

/* An address this close to 0 is from a null pointer, and one this close to a stack's end is its. */
#define NEAR_SIZE (64 << 10)

static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS };

/* fault_prepare() sets these three before any thread is started. */
static struct sigaction earlier_actions[NSIG]; /* The default, or a sanitizer's. */
static pid_t daemon_pid;
static struct ticker *monitor_ticker;

/* A thread adds to these as it stops for good, and the control thread reads them. */
static _Atomic uint32_t faults, unguarded_crashes;
static uint32_t handled_faults; /* Only the control thread uses this. */

/* Only the thread and its own signal handlers use these two, so they are relaxed. */
static _Thread_local _Atomic(struct guard *) contained;
static _Thread_local _Atomic bool is_daemons_thread;

/* glibc's function that registers the destructor of a C++ thread_local object. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *argument, void *in_object);

/*
 * Records the thread's instruction and stack pointer in its guard. With no `context`, or on an
 * unknown architecture, it records 0 and this function's own stack address.
 */
static void note_place(struct guard *guard, const ucontext_t *context)
{
    guard->instruction = 0;
    guard->stack_pointer = (uintptr_t)__builtin_frame_address(0);
    if (!context)
        return;
#if defined(__x86_64__)
    guard->instruction = (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
    guard->stack_pointer = (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
#elif defined(__aarch64__)
    guard->instruction = context->uc_mcontext.pc;
    guard->stack_pointer = context->uc_mcontext.sp;
#endif
}

/* A return address may lie just past its function, so the address before it is recorded. */
static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument)
{
    struct guard *guard = argument;
    int was_interrupted = 0;
    const uintptr_t address = _Unwind_GetIPInfo(context, &was_interrupted);
    if (was_interrupted && address == guard->instruction)
        guard->frame_count = 0; /* The frames so far were those of the signal's handler. */
    guard->frames[guard->frame_count] = address - !was_interrupted;
    return ++guard->frame_count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/*
 * A call through a bad pointer leaves nothing to unwind at the instruction. The thread will never
 * resume, so its context is changed to that of the caller.
 */
static void undo_bad_call(struct guard *guard, ucontext_t *context)
{
#if defined(__x86_64__)
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RIP] = *(const greg_t *)registers[REG_RSP] - 1;
    registers[REG_RSP] += (greg_t)sizeof(greg_t);
#elif defined(__aarch64__)
    context->uc_mcontext.pc = context->uc_mcontext.regs[30] - 1;
#endif
    note_place(guard, context);
}

/* The stack may be damaged. If unwinding it crashes, stop_thread() goes on with the frames so far.
 */
static void record_frames(struct guard *guard, ucontext_t *context)
{
    sigset_t others;
    sigfillset(&others);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigdelset(&others, crash_signals[i]);
    pthread_sigmask(SIG_SETMASK, &others, NULL);
    if (context && guard->has_address && guard->address == guard->instruction)
        undo_bad_call(guard, context);
    _Unwind_Backtrace(note_frame, guard);
}

static void block_all_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
}

/*
 * Records the fault and stops the calling thread for good. It returns instead if the fault is in
 * the daemon's own code, or in a child process that a callback has forked. `info` is for a crash.
 */
static void stop_thread(int fault, const siginfo_t *info, ucontext_t *context)
{
    static _Thread_local volatile sig_atomic_t first_fault;
    struct guard *guard = atomic_load_explicit(&contained, memory_order_relaxed);
    if ((!guard && is_daemons_thread) || getpid() != daemon_pid)
        return;
    block_all_signals();
    if (!first_fault) {
        first_fault = fault;
        atomic_fetch_add(&faults, 1);
        alarm(FAULT_ALARM_S);
        if (guard) {
            note_place(guard, context);
            guard->has_address =
                fault == SIGSEGV && info->si_code > 0 && info->si_code != SI_KERNEL;
            guard->address = guard->has_address ? (uintptr_t)info->si_addr : 0;
            record_frames(guard, context);
            block_all_signals();
        }
    }
    if (guard) {
        atomic_store(&guard->fault, first_fault);
        if (guard->on_fault)
            guard->on_fault(guard);
    } else {
        atomic_fetch_add(&unguarded_crashes, 1);
    }
    ticker_fire(monitor_ticker);
    for (;;)
        pause();
}

void fault_stop_thread(int fault)
{
    stop_thread(fault, &(const siginfo_t){ 0 }, NULL);
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    const bool was_sent = info->si_code <= 0;
    if (!was_sent || info->si_pid == daemon_pid)
        stop_thread(number, info, context);
    sigaction(number, &earlier_actions[number], NULL);
    /* Any other signal recurs when the instruction that caused it is retried. */
    if (was_sent || number == SIGTRAP || number == SIGSYS)
        raise(number);
}

/*
 * Suspends the calling thread (step 2 in fault.h). Returns whether the stop was confirmed in time.
 */
static bool suspend(struct guard *guard, uint32_t request)
{
    if (!atomic_compare_exchange_strong(&guard->stop, &request, STOP_SUSPENDED))
        return false;
    if (!guard->exit)
        ticker_fire(monitor_ticker);
    const uint64_t deadline = now_ns() + SUSPENSION_NS;
    while (guard_is_suspended(guard) &&
           futex_wait(&guard->stop, STOP_SUSPENDED, deadline) != -ETIMEDOUT)
        continue;
    uint32_t stop = STOP_SUSPENDED;
    return !atomic_compare_exchange_strong(&guard->stop, &stop, STOP_NONE) &&
           stop >= STOP_CONFIRMED;
}

static bool agrees_to_stop(struct guard *guard, const ucontext_t *context)
{
    const uint32_t request = atomic_load(&guard->stop);
    const struct module_env *module = module_env_current();
    note_place(guard, context);
    if (request == STOP_IN_MODULE)
        return module && loader_contains(module->code, guard->instruction) &&
               suspend(guard, request);
    return request == STOP_AT_ONCE || (request == STOP_ANYWHERE && suspend(guard, request));
}

static void on_interrupt(int number, siginfo_t *info, void *context)
{
    (void)number;
    const int saved_errno = errno;
    struct guard *guard = atomic_load_explicit(&contained, memory_order_relaxed);
    if (guard && agrees_to_stop(guard, context)) {
        if (!guard->exit || atomic_load(&guard->stop) == STOP_AT_ONCE)
            stop_thread(FAULT_RETIRED, info, context);
        while (atomic_load(&guard->stop) != STOP_RELEASED)
            futex_wait(&guard->stop, STOP_CONFIRMED, NO_DEADLINE);
        /* longjmp() would run the clean-up of a condition wait, which takes the wait's mutex. */
        setcontext(guard->exit);
    }
    errno = saved_errno;
}

/*
 * Catches a worker's call of exit(). It is registered as a thread-local destructor, and exit() runs
 * those first, before it has harmed anything.
 */
static void on_exit_call(void *unused)
{
    (void)unused;
    fault_stop_thread(FAULT_EXIT);
}

void fault_prepare(struct ticker *ticker)
{
    daemon_pid = getpid();
    monitor_ticker = ticker;
    fault_claim_thread();
    const struct sigaction crash = { .sa_sigaction = on_crash,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK };
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &crash, &earlier_actions[crash_signals[i]]);
    const struct sigaction interrupt = { .sa_sigaction = on_interrupt,
                                         .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART };
    sigaction(INTERRUPT_SIGNAL, &interrupt, NULL);
}

void fault_claim_thread(void)
{
    atomic_store_explicit(&is_daemons_thread, true, memory_order_relaxed);
}

uint32_t fault_count_unguarded(void)
{
    return atomic_load(&unguarded_crashes);
}

void fault_note_handled(uint32_t count)
{
    handled_faults = count;
}

/*
 * A thread counts its fault before it sets the alarm. So if this cancels the alarm of a new fault,
 * it also sees the new count, and sets the alarm again.
 */
void fault_call_off_alarm(void)
{
    alarm(0);
    if (atomic_load(&faults) != handled_faults)
        alarm(FAULT_ALARM_S);
}

void guard_init(struct guard *guard)
{
    guard->thread = pthread_self();
    guard->tid = gettid();
    pthread_attr_t attributes;
    if (pthread_getattr_np(guard->thread, &attributes) == 0) {
        pthread_attr_getstack(&attributes, (void **)&guard->stack, &guard->stack_size);
        pthread_attr_destroy(&attributes);
    }
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE &&
        (guard->signal_stack = malloc(SIGNAL_STACK_SIZE)))
        sigaltstack(&(stack_t){ .ss_sp = guard->signal_stack, .ss_size = SIGNAL_STACK_SIZE }, NULL);
}

void guard_init_worker(struct guard *guard)
{
    __cxa_thread_atexit_impl(on_exit_call, NULL, &daemon_pid);
    guard_init(guard);
}

void guard_deinit(struct guard *guard)
{
    fault_contain(NULL);
    if (guard->signal_stack)
        sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
    free(guard->signal_stack);
}

void fault_contain(struct guard *guard)
{
    atomic_store_explicit(&contained, guard, memory_order_relaxed);
}

void fault_retire(void)
{
    fault_stop_thread(FAULT_RETIRED);
    abort();
}

bool fault_is_in_callback(void)
{
    const struct guard *guard = atomic_load_explicit(&contained, memory_order_relaxed);
    return guard && !guard->exit;
}

void fault_remove_own_signals(sigset_t *set)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigdelset(set, crash_signals[i]);
    sigdelset(set, INTERRUPT_SIGNAL);
}

static bool has_overflowed_stack(const struct guard *guard)
{
    return guard->has_address && guard->stack_pointer < (uintptr_t)guard->stack + NEAR_SIZE &&
           guard->address + NEAR_SIZE - guard->stack_pointer < guard->stack_size;
}

uintptr_t fault_stray_address(const struct guard *guard)
{
    return guard->address >= NEAR_SIZE && !has_overflowed_stack(guard) ? guard->address : 0;
}

void fault_describe(const struct guard *guard, struct error *out)
{
    const int fault = atomic_load(&guard->fault);
    char place[48] = "";
    if (has_overflowed_stack(guard))
        snprintf(place, sizeof place, " by overflowing its stack");
    else if (guard->has_address)
        snprintf(place, sizeof place, " at address 0x%" PRIxPTR, (uintptr_t)guard->address);
    if (fault == FAULT_RETIRED)
        error_format(out, "was stopped by force");
    else if (fault == FAULT_EXIT)
        error_format(out, "called exit()");
    else
        error_format(out, "crashed with SIG%s (%s)%s", sigabbrev_np(fault), sigdescr_np(fault),
                     place);
}

void guard_interrupt(const struct guard *guard)
{
    pthread_kill(guard->thread, INTERRUPT_SIGNAL);
}

void guard_ask_to_stop(struct guard *guard, uint64_t overdue_ns)
{
    uint32_t before = atomic_load(&guard->stop);
    if (before >= STOP_SUSPENDED)
        return;
    /* A thread that sleeps in the kernel may never come back to the module. */
    const enum stop request = overdue_ns >= ANYWHERE_NS ? STOP_AT_ONCE
                              : overdue_ns >= IN_MODULE_NS || !guard_is_runnable(guard)
                                  ? STOP_ANYWHERE
                                  : STOP_IN_MODULE;
    if (atomic_compare_exchange_strong(&guard->stop, &before, request))
        guard_interrupt(guard);
}

bool guard_confirm_stop(struct guard *guard)
{
    if (!atomic_compare_exchange_strong(&guard->stop, &(uint32_t){ STOP_SUSPENDED },
                                        STOP_CONFIRMED))
        return false;
    futex_wake(&guard->stop);
    return true;
}

void guard_resume(struct guard *guard)
{
    if (atomic_compare_exchange_strong(&guard->stop, &(uint32_t){ STOP_SUSPENDED }, STOP_NONE))
        futex_wake(&guard->stop);
}

void guard_release(struct guard *guard)
{
    atomic_store(&guard->stop, STOP_RELEASED);
    futex_wake(&guard->stop);
}

/* In the stat file, the state follows the thread's name, which is up to 15 arbitrary bytes. */
bool guard_is_runnable(const struct guard *guard)
{
    return process_thread_state(guard->tid) == 'R';
}
