/*
 * All that depends on the processor. A context is a suspended call stack, with its floating-point
 * modes and its thread pointer. The thread pointer selects the thread-local storage, so code always
 * sees the same thread-local variables, whichever kernel thread resumes it.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct context {
    void *stack_pointer;
    void *thread_pointer;
};

/* Returns NULL if contexts work in this process, and otherwise the reason why they do not. */
const char *context_obstacle(void);

/*
 * Prepares a context that will call main(argument) on the stack below `top`, with this thread's
 * floating-point modes and thread pointer. `main` must not return.
 */
void context_init(struct context *context, void *top, void (*main)(void *), void *argument);

/* Suspends the caller into `from`, whose thread pointer must be set already, and resumes `to`. */
void context_switch(struct context *from, const struct context *to);

void *context_thread_pointer(void);
void context_set_thread_pointer(void *pointer);

/*
 * These sleep on a private futex and wake it. They never write errno, since the caller's
 * thread-local storage may be in use on another kernel thread.
 */
void context_sleep(const _Atomic uint32_t *word, uint32_t expected);
void context_nap(const _Atomic uint32_t *word); /* For a moment, if the word is 1. */
void context_wake(const _Atomic uint32_t *word);

/* Tells the processor that the caller is spinning. */
static inline void context_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
