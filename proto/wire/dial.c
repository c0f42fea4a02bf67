#include "proto/wire/dial.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/descriptor.h"
#include "common/base/util.h"
#include "proto/shm/layout.h"
#include "proto/wire/paths.h"

#define TIMEOUT_S 10
#define MAX_TRIES 4
#define SOFTWARE  "libwsclient " PACKAGE_VERSION

const char *dial_named_socket(const char *path)
{
    return path ? path : paths_getenv("WSD_SOCKET");
}

bool dial_found_nobody(int result)
{
    return result == -ENOENT || result == -ECONNREFUSED || result == -ECONNRESET;
}

void dial_close(struct dial *dial)
{
    closep(&dial->socket);
    wire_reader_deinit(&dial->reader);
    wire_reply_freep(&dial->greeting);
    *dial = (struct dial){ .socket = -1, .deadline_ns = dial->deadline_ns };
}

/* Returns how long the next step may take. It is never 0, which a socket takes for no limit. */
static uint64_t patience_ns(const struct dial *dial)
{
    const uint64_t now = now_ns(), usual_ns = TIMEOUT_S * SECOND;
    return dial->deadline_ns ? MIN(MAX(dial->deadline_ns, now + MILLISECOND) - now, usual_ns)
                             : usual_ns;
}

static int fail_no_answer(uint64_t waited_ns, struct error *error)
{
    return fail(error, -ETIMEDOUT, "the daemon did not answer in %" PRIu64 " s; is it stopped?",
                divide_up(waited_ns, SECOND));
}

int dial_call(struct dial *dial, const Wsd__Request *request, Wsd__Reply **out, struct error *error)
{
    CLEANUP(wire_writer_deinit) struct wire_writer writer = { 0 };
    if (wire_queue(&writer, &request->base) < 0)
        return fail_memory(error);
    /* Ignore a failure to send: a daemon that has hung up may have sent a reply that says why. */
    wire_flush(&writer, dial->socket, NULL, 0);

    const uint64_t wait_ns = patience_ns(dial), deadline = now_ns() + wait_ns;
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    int r;
    while ((r = wire_next_reply(&dial->reader, &reply, error)) == -EAGAIN) {
        if (wire_wait(dial->socket, deadline) == -ETIMEDOUT)
            return fail_no_answer(wait_ns, error);
        r = wire_receive(&dial->reader, dial->socket, error);
        if (r < 0 && r != -EAGAIN)
            return r;
    }
    if (r < 0)
        return r;
    if (reply->status < 0)
        return fail(error, reply->status, "%s", wire_string(reply->message));
    *out = reply;
    reply = NULL;
    return 0;
}

static int greet(struct dial *dial, const struct wishes *wishes, struct error *error)
{
    Wsd__Hello hello = WSD__HELLO__INIT;
    WIRE_SET(&hello, min_version, WIRE_VERSION);
    WIRE_SET(&hello, max_version, WIRE_VERSION);
    WIRE_SET(&hello, features, wishes->features);
    WIRE_SET(&hello, ring_layout, LAYOUT_VERSION);
    if (wishes->max_workers)
        WIRE_SET(&hello, max_workers, wishes->max_workers);
    if (wishes->has_priority)
        WIRE_SET(&hello, priority, wishes->priority);
    hello.software = SOFTWARE;
    hello.name = program_invocation_short_name;
    Wsd__Request *request = REQUEST(HELLO, hello, &hello);

    const int r = dial_call(dial, request, &dial->greeting, error);
    if (r < 0)
        return r;
    if (dial->greeting->body_case != WSD__REPLY__BODY_WELCOME)
        return fail(error, -EPROTO, "what listens there is not wsd");
    const Wsd__Welcome *welcome = dial->greeting->welcome;
    if (welcome->version != WIRE_VERSION)
        return fail(error, -EPROTONOSUPPORT,
                    "%s speaks protocol %u, and " SOFTWARE " speaks %d; upgrade the older one",
                    wire_string(welcome->software), welcome->version, WIRE_VERSION);
    if (welcome->workers == 0 || welcome->workers > INT_MAX)
        return fail(error, -EPROTO, "the daemon claims %u workers", welcome->workers);
    return 0;
}

/* The timeout bounds connect(), which blocks while a stopped daemon's backlog is full. */
static int connect_socket(struct dial *dial, const struct sockaddr_un *address, struct error *error)
{
    dial->socket = fd_above_stdio(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (dial->socket < 0)
        return fail_errno(error, "%m");

    const uint64_t wait_ns = patience_ns(dial);
    struct timeval timeout = { (time_t)(wait_ns / SECOND), (long)(wait_ns % SECOND / MICROSECOND) };
    setsockopt(dial->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (TEMP_FAILURE_RETRY(
            connect(dial->socket, (const struct sockaddr *)address, sizeof *address)) < 0) {
        if (errno == EAGAIN)
            return fail_no_answer(wait_ns, error);
        struct stat status;
        const int cause = errno;
        if (stat(address->sun_path, &status) == 0 && !S_ISSOCK(status.st_mode))
            return fail(error, -cause, "%s",
                        S_ISDIR(status.st_mode) ? "that is a folder; add /socket to the path"
                                                : "that file is not a socket; check the path");
        errno = cause;
        if (dial_found_nobody(-errno))
            return fail_errno(error, "%m; start one with `wsd --socket %s`", address->sun_path);
        if (errno == EACCES)
            return fail_errno(error, "%m; join the socket's group ('wsd', for the system's) and "
                                     "log in again");
        return fail_errno(error, "%m");
    }
    timeout = (struct timeval){ 0 };
    setsockopt(dial->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    return 0;
}

static int open_path(struct dial *dial, const char *path, const struct wishes *wishes,
                     struct error *error)
{
    struct sockaddr_un address;
    int r = paths_address(path, &address, error);
    if (r < 0)
        return r;
    /* A daemon that re-executes itself hangs up, and then listens on the same socket again. */
    r = -ECONNRESET;
    for (int i = 0; i < MAX_TRIES && r == -ECONNRESET; i++) {
        r = connect_socket(dial, &address, error);
        if (r == 0)
            r = greet(dial, wishes, error);
        if (r == -ESHUTDOWN)
            r = -ECONNRESET;
        if (r < 0)
            dial_close(dial);
    }
    if (r < 0)
        error_prefix(error, "cannot connect to a daemon at %s: ", path);
    return r;
}

int dial_open(struct dial *dial, const char *path, uint64_t features, struct error *error)
{
    return dial_open_until(dial, path, &(struct wishes){ .features = features }, 0, error);
}

int dial_open_until(struct dial *dial, const char *path, const struct wishes *wishes,
                    uint64_t deadline_ns, struct error *error)
{
    *dial = (struct dial){ .socket = -1, .deadline_ns = deadline_ns };
    path = dial_named_socket(path);
    if (path)
        return open_path(dial, path, wishes, error);

    char user_path[PATH_MAX];
    int r = paths_user_socket(false, user_path, error);
    if (r == 0)
        r = open_path(dial, user_path, wishes, error);
    if (!dial_found_nobody(r))
        return r;

    /* A system daemon that doesn't admit this user is as good as none. */
    r = open_path(dial, SYSTEM_SOCKET_PATH, wishes, error);
    if (r != -EACCES && !dial_found_nobody(r))
        return r;
    if (r == -EACCES) {
        error_prefix(error, "this user has no daemon, and ");
        return -ENOENT;
    }
    return fail(error, -ENOENT,
                "no daemon is running for this user, at %s or " SYSTEM_SOCKET_PATH
                "; run `wsd`, or a program that uses it",
                user_path);
}
