/*
 * Stopping a thread for good, where it stands: when a module's code crashes or exits, or will not
 * end by itself. Nothing is unwound and the stack stays mapped, since other threads may have
 * pointers into it. The thread only says why, and the control thread does the rest.
 *
 * A thread that is stopped by force must not hold a lock that others need, such as malloc's. So
 * stopping takes four steps:
 *
 * 1. Another thread asks for the stop, with a signal.
 * 2. The handler declines if the thread is in a place that the request rules out. Otherwise it
 *    suspends the thread for a moment.
 * 3. The other thread takes and releases each shared lock. If the suspended thread holds one, that
 *    blocks until the moment is over, and the thread has gone on as if nothing had happened.
 * 4. If the thread is still suspended, the other confirms the stop. If not, it starts again. It
 *    also starts again if the thread is in a shared library, whose locks it cannot take to see.
 *    After a stop it calls lock_waiters_wake().
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#include "common/base/error.h"

/* SIGALRM comes this soon after a fault, unless called off, since the thread may hold a lock. */
#define FAULT_ALARM_S 5

/* Why a thread has stopped for good, if not the number of a signal. */
enum fault {
    FAULT_EXIT = -1,    /* It called exit() or pthread_exit(). */
    FAULT_RETIRED = -2, /* Its job was aborted. */
};

/* How far a stop has come. The first three after STOP_NONE are requests, in rising urgency. */
enum stop {
    STOP_NONE,
    STOP_IN_MODULE, /* Only in the module's own code, which holds none of the C library's locks. */
    STOP_ANYWHERE,
    STOP_AT_ONCE, /* Without steps 3 and 4, for a thread that never lets go of a shared lock. */
    STOP_SUSPENDED,
    STOP_CONFIRMED,
    STOP_RELEASED, /* A thread that has an `exit` may now take it. */
};

/* The faults of one thread that runs modules' code. */
struct guard {
    /* These are set by the thread, before any other thread looks at the guard. */
    pthread_t thread;
    pid_t tid;
    char *stack; /* Its lowest address. */
    size_t stack_size;
    void *signal_stack; /* For free(), or NULL. */
    /* For a thread that a module started: where it goes to end once it has been stopped. */
    const ucontext_t *exit;
    /* Unless NULL, the thread calls this from its signal handler once it has set `fault`. */
    void (*on_fault)(struct guard *guard);

    _Atomic uint32_t stop; /* An enum stop, and a futex. Changed by both sides. */
    /* Where the thread last stopped or was suspended. The instruction is 0 if it did so itself. */
    _Atomic uintptr_t instruction, stack_pointer;
    _Atomic int fault; /* Set by the thread, as the last that it does. */
};

/* Once for the process. `report` is called after every fault, and must be safe in a handler. */
void fault_prepare(void (*report)(void *context), void *context);

/* Marks the calling thread as the daemon's, so that a crash outside a module ends the process. */
void fault_claim_thread(void);

/*
 * How many threads have crashed that are neither the daemon's nor guarded. Libraries start those.
 */
uint32_t fault_count_unguarded(void);

/* For the control thread, once it has dealt with so many faults in all. */
void fault_note_handled(uint32_t count);

/* Calls off SIGALRM, unless a fault is still to be dealt with. */
void fault_call_off_alarm(void);

/* Once on each thread that has a guard. The second is for a worker, and adds a watch on exit(). */
void guard_init(struct guard *guard);
void guard_init_worker(struct guard *guard);

/* On a guarded thread that is about to end. */
void guard_deinit(struct guard *guard);

/* From now on this thread's faults are recorded in `guard`, which may be NULL. */
void fault_contain(struct guard *guard);

/* Stops this thread with that fault. It returns if the thread is not running a module's code. */
void fault_stop_thread(int fault);

_Noreturn void fault_retire(void);

/* Whether this thread is a worker that is running a module's code. */
bool fault_is_in_callback(void);

/* Takes out of `set` the signals that containment depends on, which no thread may block. */
void fault_spare_signals(sigset_t *set);

/* Puts a crash or an exit in words, such as "crashed with SIGSEGV (Segmentation fault)". */
void fault_describe(int fault, struct error *out);

/* For the rest, the caller must see to it that the guard's thread does not end meanwhile. */

/* Ends the thread's sleep. */
void guard_interrupt(const struct guard *guard);

/* Step 1, for a thread that has been overdue for `overdue_ns`. It grows more urgent with that. */
void guard_ask_to_stop(struct guard *guard, uint64_t overdue_ns);

static inline bool guard_is_suspended(const struct guard *guard)
{
    return atomic_load(&guard->stop) == STOP_SUSPENDED;
}

/* Step 4. The first returns whether the thread has now stopped for good. */
bool guard_confirm_stop(struct guard *guard);
void guard_resume(struct guard *guard);

/* Lets a stopped thread go to its `exit`. */
void guard_release(struct guard *guard);

/* Whether the thread is on a CPU or waiting for one. This costs system calls. */
bool guard_is_runnable(const struct guard *guard);
