/*
 * Stopping a thread for good, where it stands, when a module's code crashes, exits or will not end
 * by itself. Nothing is unwound and the stack stays mapped, since other threads may have pointers
 * into it. The thread only records why it stopped, and the control thread does the rest.
 *
 * A thread that is stopped by force must not hold a lock that others need, such as malloc's. So
 * stopping takes four steps:
 *
 * 1. Another thread, the requester, asks for the stop with a signal.
 * 2. The signal handler declines if the thread is in a place that the request rules out. Otherwise
 *    it suspends the thread for a short time.
 * 3. The requester takes and releases each shared lock. If the suspended thread holds one, the
 *    requester blocks until the suspension has timed out and the thread has gone on.
 * 4. If the thread is still suspended, the requester confirms the stop, and then calls
 *    lock_waiters_wake(). If not, it starts again at step 1. It also starts again if the thread is
 *    in a shared library, whose locks it has no way to test.
 */
#pragma once

#include <pthread.h>
#include <ucontext.h>

#include "common/base/error.h"
#include "common/base/ticker.h"

/*
 * A stopped thread may hold a lock that the daemon needs. So each fault sets an alarm for this many
 * seconds, which makes the daemon re-execute itself unless it is called off.
 */
#define FAULT_ALARM_S 5

/* Why a thread has stopped for good. A positive fault is the number of a signal. */
enum fault {
    FAULT_EXIT = -1,    /* It called exit() or pthread_exit(). */
    FAULT_RETIRED = -2, /* Its job was aborted. */
};

/* How far a stop has come. The first three after STOP_NONE are requests, in rising urgency. */
enum stop {
    STOP_NONE,
    /* Stop only in the module's own code, which holds none of the C library's locks. */
    STOP_IN_MODULE,
    STOP_ANYWHERE,
    STOP_AT_ONCE, /* Skip steps 3 and 4, for a thread that never releases a shared lock. */
    STOP_SUSPENDED,
    STOP_CONFIRMED,
    STOP_RELEASED, /* The stopped thread may now jump to its guard's `exit`. */
};

#define MAX_FRAMES 64

/* The state for containing the faults of one thread that runs modules' code. */
struct guard {
    /* The thread sets the fields of this group before any other thread reads the guard. */
    pthread_t thread;
    pid_t tid;
    char *stack; /* Its lowest address. */
    size_t stack_size;
    void *signal_stack; /* The alternate signal stack that the guard owns, or NULL. */
    /* Where a module's thread jumps, in order to end, after a stop. NULL for a worker. */
    const ucontext_t *exit;
    /* Unless NULL, the thread calls this from its signal handler once it has set `fault`. */
    void (*on_fault)(struct guard *guard);

    /* An enum stop, and a futex. The thread and the requester both write it. */
    _Atomic uint32_t stop;
    /*
     * Where the thread last stopped or was interrupted, as written by the thread. The instruction
     * is 0 if it stopped without a signal.
     */
    _Atomic uintptr_t instruction, stack_pointer;
    /*
     * The thread writes these before `fault`. They are an address in each call that was under
     * way, the innermost first; and the address that a SIGSEGV was for, if `has_address`.
     */
    _Atomic uintptr_t frames[MAX_FRAMES], address;
    _Atomic size_t frame_count;
    _Atomic bool has_address;
    /* An enum fault or a signal's number, or 0. The thread sets it when it stops for good. */
    _Atomic int fault;
};

/*
 * Installs the signal handlers, once for the process. Every fault, and every suspension of a
 * worker, then fires the monitor's `ticker`.
 */
void fault_prepare(struct ticker *ticker);

/* Marks the calling thread as the daemon's, so that a crash outside a module ends the process. */
void fault_claim_thread(void);

/*
 * Returns how many threads have crashed that were neither the daemon's nor guarded. Shared
 * libraries start such threads.
 */
uint32_t fault_count_unguarded(void);

/* Records that the control thread has dealt with `count` faults in all. */
void fault_note_handled(uint32_t count);

/* Calls off SIGALRM, unless a fault is still to be dealt with. */
void fault_call_off_alarm(void);

/* Each guarded thread calls one of these once. guard_init_worker() also catches exit(). */
void guard_init(struct guard *guard);
void guard_init_worker(struct guard *guard);

/* Releases the calling thread's guard. The thread must be about to end. */
void guard_deinit(struct guard *guard);

/* From now on this thread's faults are recorded in `guard`, which may be NULL. */
void fault_contain(struct guard *guard);

/*
 * Stops the calling thread for good, with that fault. It returns instead on a thread of the
 * daemon's that is not running a module's code, and in a forked child.
 */
void fault_stop_thread(int fault);

/* Stops the calling thread for good with FAULT_RETIRED. It must be running a module's code. */
_Noreturn void fault_retire(void);

/* Whether this thread is a worker that is running a module's code. */
bool fault_is_in_callback(void);

/* Takes out of `set` the signals that containment depends on, which no thread may block. */
void fault_remove_own_signals(sigset_t *set);

/*
 * Puts a thread's fault in words, such as "crashed with SIGSEGV (Segmentation fault) at address
 * 0x8".
 */
void fault_describe(const struct guard *guard, struct error *out);

/* Returns the address that a thread crashed on if that could be a pointer of the client's, or 0. */
uintptr_t fault_stray_address(const struct guard *guard);

/* The caller of each function below must ensure that the guard's thread does not end meanwhile. */

/* Sends the thread a signal, to interrupt its sleep. */
void guard_interrupt(const struct guard *guard);

/* Asks the thread to stop (step 1). The longer it is overdue, the more urgent the request. */
void guard_ask_to_stop(struct guard *guard, uint64_t overdue_ns);

static inline bool guard_is_suspended(const struct guard *guard)
{
    return atomic_load(&guard->stop) == STOP_SUSPENDED;
}

/* Confirms a suspended thread's stop (step 4). Returns false if it is no longer suspended. */
bool guard_confirm_stop(struct guard *guard);
/* Lets a suspended thread go on at once. */
void guard_resume(struct guard *guard);

/* Lets a stopped thread jump to its guard's `exit`, and so end. */
void guard_release(struct guard *guard);

/* Whether the thread is on a CPU or waiting for one. This costs system calls. */
bool guard_is_runnable(const struct guard *guard);
