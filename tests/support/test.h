/*
 * Writing a suite: one program of TEST()s, run by CUnit in the order written. Each test starts in
 * an empty folder of its own, and has a time limit. A failed check ends the test.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "common/base/util.h"

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register(#name, name, __LINE__);                                                      \
    }                                                                                              \
    static void name(void)

/* For the main thread only. Other threads and processes report to it. */
#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_EQ(actual, expected)                                                                 \
    test_check_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK_HAS(text, part) test_check_has((text), (part), __FILE__, __LINE__)

/* For a state that another process reaches in its own time, and does not announce. */
#define CHECK_SOON(condition)                                                                      \
    for (const uint64_t limit_ = now_ns() + 30 * SECOND; !(condition); usleep(1000))               \
    CHECK(now_ns() < limit_ || (condition))

void test_register(const char *name, void (*run)(void), int line);
_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void test_check_equal(int64_t actual, int64_t expected, const char *what, const char *file,
                      int line);
void test_check_has(const char *text, const char *part, const char *file, int line);

/* Ends a test that this machine or this user cannot run. It counts as neither passed nor failed. */
_Noreturn void test_skip(const char *why);

/* Skips a test that acts as other users, unless this is root. */
void test_need_root(void);

/* Ends a test that means nothing in this configuration, and runs in others. It is not reported. */
_Noreturn void test_leave_out(void);

/* Has `undo` called when the test ends, however it does; the last first. It must not check. */
void test_defer(void (*undo)(void *argument), void *argument);

/* A string that lasts until the test ends. */
char *test_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Sets an environment variable, or unsets it given NULL, until the test ends. */
void test_setenv(const char *name, const char *value);

/* The test's own folder, which is also the working directory. */
const char *test_folder(void);

/* Whether to cut the long tests short, as under a sanitizer. */
bool test_is_quick(void);

/* Whether the product was built with one, which changes its use of memory and of signals. */
bool test_has_sanitizer(void);

/* Skips a test in which a signal must reach a thread that is waiting for a lock or a thread. */
void test_needs_signals_in_waits(void);

/* Skips a test in which a thread is stopped by force while it may be in malloc(). */
void test_needs_own_malloc(void);

/* The next number below `limit` from a seeded sequence. */
uint64_t test_random(uint64_t *state, uint64_t limit);
