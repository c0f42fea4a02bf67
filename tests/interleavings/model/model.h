/* What the model offers beside the C library. None of it orders memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MODEL_THREADS 8

/* The check: an ordinary threaded function, which is called once for each execution. */
void check(void);

#define expect(condition) ((condition) ? (void)0 : model_fail(#condition))
void model_fail(const char *what);

/* A choice, below `limit`. */
unsigned model_choose(unsigned limit);

/* Counters through which a check can observe and wait without helping the code under test. */
int tally_add(int *tally);
int tally_read(const int *tally);
void tally_await(const int *tally, int least);

/* For the rest of the execution, a thread that reads the clock gives up that many turns. */
void model_slow_clock(unsigned turns);

/* The rest is for the model's own files. */

/* threads.cpp */
void model_spawn(void *(*run)(void *), void *argument);
unsigned model_self(void);
void model_step(void); /* Another thread may run here. */
void model_yield(void);
void model_park(void);
void model_unpark(unsigned thread);

/* memory.cpp. Only memory from here is watched. It is zeroed, and lasts for one execution. */
void *model_allocate(size_t size);
void model_release(void *block);
void *model_copy(void *to, const void *from, size_t size);
void memory_reset(void);

/* kernel.c */
void kernel_reset(void);

#ifdef __cplusplus
}
#endif
