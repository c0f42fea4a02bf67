#include "tests/support/test.h"

#include <CUnit/CUnit.h>
#include <err.h>
#include <fnmatch.h>
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <ws/client.h>

#define MAX_TESTS    64
#define TIME_LIMIT_S 300

struct test {
    const char *name;
    void (*run)(void);
    int line;
};

struct deferred {
    void (*undo)(void *argument);
    void *argument;
    struct deferred *next;
};

static struct test tests[MAX_TESTS];
static size_t test_count;

static const char *current_name;
static struct deferred *deferred;
static const char *skip_reason;
static char folder[32];

void test_register(const char *name, void (*run)(void), int line)
{
    if (test_count == MAX_TESTS)
        errx(EXIT_FAILURE, "too many tests in one suite");
    size_t i = test_count++;
    for (; i > 0 && tests[i - 1].line > line; i--)
        tests[i] = tests[i - 1];
    tests[i] = (struct test){ name, run, line };
}

static _Noreturn void leave_test(const char *file, int line)
{
    CU_assertImplementation(CU_FALSE, (unsigned)line, current_name, file, "", CU_TRUE);
    abort();
}

void test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    printf("\n    (the library's last error: %s)\n", ws_last_error());
    va_end(arguments);
    if (system("[ ! -s log ] || tail -n 5 log")) /* NOLINT(cert-env33-c) */
        puts("    (the daemon's log cannot be read)");
    leave_test(file, line);
}

void test_skip(const char *why)
{
    skip_reason = why;
    leave_test(__FILE__, __LINE__);
}

void test_need_root(void)
{
    if (geteuid() != 0)
        test_skip("only root can act as other users");
}

void test_leave_out(void)
{
    test_skip("");
}

void test_check_equal(int64_t actual, int64_t expected, const char *what, const char *file,
                      int line)
{
    if (actual != expected)
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void test_check_has(const char *text, const char *part, const char *file, int line)
{
    if (!text || !strstr(text, part))
        test_fail(file, line, "\"%s\" is not in: %s", part, text ? text : "NULL");
}

void test_defer(void (*undo)(void *argument), void *argument)
{
    struct deferred *entry = malloc(sizeof *entry);
    CHECK(entry);
    *entry = (struct deferred){ undo, argument, deferred };
    deferred = entry;
}

char *test_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    CHECK(length >= 0);
    test_defer(free, text);
    return text;
}

/* Takes "NAME=value", or "NAME" to unset. */
static void restore_variable(void *setting)
{
    char *value = setting;
    const char *name = strsep(&value, "=");
    if (value)
        setenv(name, value, true);
    else
        unsetenv(name);
}

void test_setenv(const char *name, const char *value)
{
    const char *old = getenv(name);
    test_defer(restore_variable, test_format("%s%s%s", name, old ? "=" : "", old ? old : ""));
    CHECK_EQ(value ? setenv(name, value, true) : unsetenv(name), 0);
}

const char *test_folder(void)
{
    return folder;
}

bool test_is_quick(void)
{
    return getenv("WSD_TEST_QUICK");
}

bool test_has_sanitizer(void)
{
    return fnmatch("*-fsanitize*", TEST_CC, 0) == 0;
}

void test_needs_signals_in_waits(void)
{
#ifdef __SANITIZE_THREAD__
    test_skip("ThreadSanitizer delivers no signal to a thread that waits for a lock");
#endif
}

void test_needs_own_malloc(void)
{
    if (test_has_sanitizer())
        test_skip("the daemon cannot see the locks of a sanitizer's malloc()");
}

uint64_t test_random(uint64_t *state, uint64_t limit)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (*state >> 24) % limit;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)type, (void)where;
    return remove(path);
}

/* Under /tmp whatever $TMPDIR says, since a socket's path must be short. */
static void begin_test(void)
{
    snprintf(folder, sizeof folder, "/tmp/wsd-test-XXXXXX");
    if (!mkdtemp(folder) || chdir(folder) < 0)
        err(EXIT_FAILURE, "%s", folder);
    test_setenv("WSD_SYMBOL_DIR", test_format("%s/.symbols", folder));
    skip_reason = NULL;
    alarm(TIME_LIMIT_S);
}

static void end_test(void)
{
    while (deferred) {
        struct deferred *entry = deferred;
        deferred = entry->next;
        entry->undo(entry->argument);
        free(entry);
    }
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Child processes are set to die with this one. */
static void on_time_limit(int signal_number)
{
    (void)signal_number;
    char line[256];
    const char *end = stpcpy(stpcpy(stpcpy(line, "FAIL "), current_name), ": out of time\n");
    _exit(write(STDOUT_FILENO, line, (size_t)(end - line)) < 0 ? 2 : EXIT_FAILURE);
}

/* Runs every test, or the one named. Each gets a line that starts with ok, FAIL or skip. */
int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGALRM, on_time_limit);
    CU_initialize_registry();
    CU_pSuite suite =
        CU_add_suite_with_setup_and_teardown(argv[0], NULL, NULL, begin_test, end_test);
    unsigned ran = 0, failed = 0;
    for (size_t i = 0; i < test_count; i++) {
        current_name = tests[i].name;
        if (argc > 1 && strcmp(argv[1], current_name) != 0)
            continue;
        const bool passed =
            CU_run_test(suite, CU_add_test(suite, current_name, tests[i].run)) == CUE_SUCCESS &&
            CU_get_number_of_failures() == 0;
        if (skip_reason && *skip_reason)
            printf("skip %s: %s\n", current_name, skip_reason);
        else if (!skip_reason)
            printf("%s %s\n", passed ? "ok" : "FAIL", current_name);
        ran++;
        failed += !passed && !skip_reason;
    }
    CU_cleanup_registry();
    return ran && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
