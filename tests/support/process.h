/* Processes and files for tests. A process that is left when its test ends is killed, by its id. */
#pragma once

#include <sys/types.h>

#include "tests/support/test.h"

/* Where the build put its programs, and where the source is. */
#define BUILT(path)  TOP_BUILDDIR "/" path
#define SOURCE(path) TOP_SRCDIR "/" path

/* As fork(). The child must leave by _exit() or exec, and must not check. */
pid_t process_fork(void);

/* Runs the block that follows in a child process, and checks that the child exits with 0. */
#define IN_CHILD()                                                                                 \
    for (const pid_t child_ = process_fork(); !child_ || (CHECK_EQ(process_wait(child_), 0), 0);   \
         _exit(0))

/* The check for a child process, or any thread of one. A failure ends that process. */
#define NEED(condition) ((condition) ? (void)0 : process_fail(__FILE__, __LINE__, #condition))
_Noreturn void process_fail(const char *file, int line, const char *condition);

/* For a process that has become this one's child in some other way. */
void process_adopt(pid_t pid);

/* Returns the exit status, or 128 plus the signal. */
int process_wait(pid_t pid);

/* Runs a shell command and returns its status. shell_output() has all that it printed. */
int shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *shell_output(void);

#define CHECK_SHELL(expected, ...)                                                                 \
    (shell(__VA_ARGS__) == (expected)                                                              \
         ? (void)0                                                                                 \
         : test_fail(__FILE__, __LINE__, "the command did not give %d: %s", (expected),            \
                     shell_output()))

/* The number that a shell command prints. */
#define SHELL_NUMBER(...) (CHECK_SHELL(0, __VA_ARGS__), strtoll(shell_output(), NULL, 10))

/* The text lasts until the test ends. */
char *file_read(const char *path);
void file_write(const char *path, const char *text);

unsigned count_occurrences(const char *text, const char *part);
unsigned count_open_files(pid_t pid);
unsigned count_threads(pid_t pid);
unsigned count_shared_mappings(pid_t pid);
uint64_t count_resident_bytes(pid_t pid);

/* Zeros that later children share with this process, until the test ends. */
void *process_share(size_t size);
