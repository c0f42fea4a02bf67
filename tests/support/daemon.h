/*
 * The real daemon, on a socket in the test's folder. With WSD_TEST_LOOP=epoll it runs as in a
 * container, with io_uring and futex_waitv refused. With WSD_TEST_WIDE set it has 64 workers on two
 * made-up sockets, whatever size a test asks for.
 */
#pragma once

#include "proto/wsd.pb-c.h"
#include "tests/support/process.h"

#define WSD   BUILT("daemon/wsd")
#define WSCTL BUILT("wsctl/wsctl")

struct daemon {
    pid_t pid;
    const char *socket;
    const char *log;
};

struct daemon_options {
    unsigned workers;
    const char *program;   /* A copy of it, for a user who cannot reach the build. */
    const char *arguments; /* More of them, for the shell. */
    const char *launcher;  /* Shell words that go before the program. */
    const char *refused;   /* A system call that fails, */
    int refusal;           /* with this errno. */
};

#define WIDE_WORKERS 64
bool daemon_is_wide(void);

/* How many workers a daemon has that was asked for `workers`. */
static inline unsigned pool_size(unsigned workers)
{
    return daemon_is_wide() ? WIDE_WORKERS : workers;
}

/* For a test that is about a pool of its own size, or about this machine's CPUs. */
#define NOT_WIDE()                                                                                 \
    if (daemon_is_wide())                                                                          \
    test_skip("it needs a pool of its own size")

/* Returns once it has said that it is ready. */
#define daemon_start(...) daemon_start_with(&(const struct daemon_options){ __VA_ARGS__ })
struct daemon daemon_start_with(const struct daemon_options *options);

/* Sends SIGTERM, and checks for a clean exit, which also means that no sanitizer complained. */
void daemon_stop(const struct daemon *daemon);

/* With SIGKILL, and waits for it. */
void daemon_kill(const struct daemon *daemon);

/* Lasts until the test ends. */
const Wsd__Status *daemon_status(const char *socket);

/* The workers, spare ones too, whose state in /proc matches a pattern: "R", or "." for all. */
int64_t daemon_count_workers(const struct daemon *daemon, const char *state);

/* How often it has executed itself again. */
unsigned daemon_count_renewals(const struct daemon *daemon);

/* A socket for sd_notify(), named in $NOTIFY_SOCKET; and the wait for a message on it. */
int notices_open(void);
void notices_expect(int notices, const char *message);

/* For test_defer(). */
void reply_free(void *reply);
