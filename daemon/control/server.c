#include "daemon/control/server.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "daemon/control/log.h"
#include "daemon/control/requests.h"
#include "daemon/control/seats.h"

#define STOP_GRACE_S    5
#define ACCEPT_PAUSE_NS (100 * MILLISECOND)

struct server {
    struct commons commons;
    struct source connections;
    struct source signals;
    bool stopping;
    uint64_t idle_since_ns;   /* 0 while there are clients. */
    uint64_t accept_again_ns; /* NO_DEADLINE unless accepting is paused. */
    bool warned_of_accept;
};

static void on_connection(struct source *source)
{
    struct server *server = CONTAINER_OF(source, struct server, connections);
    const int fd = accept4(source->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    const int r = fd < 0 ? negative_errno() : client_accept(&server->commons, fd);
    if (r == 0 || r == -EAGAIN || r == -ECONNABORTED)
        return;

    /* Out of descriptors or memory. The socket stays ready, so watching it would spin. */
    if (!server->warned_of_accept)
        log_line("new clients must wait: %s", strerror(-r));
    server->warned_of_accept = true;
    events_watch(server->commons.events, source, 0);
    server->accept_again_ns = now_ns() + ACCEPT_PAUSE_NS;
}

static void on_signal(struct source *source)
{
    struct signalfd_siginfo signal;
    if (read(source->fd, &signal, sizeof signal) == sizeof signal)
        CONTAINER_OF(source, struct server, signals)->stopping = true;
}

/* Before any thread is started, so that all inherit the mask. */
static int watch_signals(struct server *server, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* If inherited as ignored, no probe's verdict could be read. */
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    server->signals.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (server->signals.fd < 0 ||
        events_watch(server->commons.events, &server->signals, POLLIN) < 0)
        return fail_errno(error, "cannot watch for signals: %m");
    return 0;
}

static int start(struct server *server, const struct server_options *options, struct error *error)
{
    struct commons *commons = &server->commons;
    list_init(&commons->clients);
    list_init(&commons->unsent);
    errands_init(&commons->errands, &commons->mailbox);
    int r = events_new(&commons->events, error);
    if (r == 0)
        r = watch_signals(server, error);
    if (r == 0)
        r = mailbox_init(&commons->mailbox, commons->events, error);
    if (r == 0)
        r = seats_start(&commons->pool, options->pool, error);
    return r;
}

static int serve(struct server *server, uint64_t idle_exit_ns, struct error *error)
{
    struct commons *commons = &server->commons;
    int r = 0;
    while (r == 0 && !server->stopping) {
        const uint64_t now = now_ns();
        if (!list_is_empty(&commons->clients))
            server->idle_since_ns = 0;
        else if (!server->idle_since_ns)
            server->idle_since_ns = now;
        const uint64_t exit_ns = idle_exit_ns && server->idle_since_ns
                                     ? server->idle_since_ns + idle_exit_ns
                                     : NO_DEADLINE;
        if (now >= exit_ns)
            break;
        if (now >= server->accept_again_ns) {
            server->accept_again_ns = NO_DEADLINE;
            r = events_watch(commons->events, &server->connections, POLLIN);
        }
        const uint64_t timer_ns = timers_run(&commons->timers, now);
        if (r == 0)
            r = events_run_once(commons->events,
                                MIN(timer_ns, MIN(exit_ns, server->accept_again_ns)));
        clients_flush(commons);
    }
    return r < 0 ? fail(error, r, "the event loop failed: %s", strerror(-r)) : 0;
}

/* Returns whether every job and errand ended in time. */
static bool see_clients_off(struct commons *commons)
{
    list_for_each(node, &commons->clients)
        client_close(CONTAINER_OF(node, struct client, link));
    const uint64_t deadline = now_ns() + STOP_GRACE_S * SECOND;
    while (!list_is_empty(&commons->clients) || !errands_are_done(&commons->errands))
        if (now_ns() >= deadline || events_run_once(commons->events, deadline) < 0)
            return false;
    return true;
}

int server_run(struct listener *listener, const struct server_options *options, struct error *error)
{
    struct server server = {
        .commons = { .handle = request_handle, .started_ns = now_ns() },
        .connections = { .fd = listener->fd, .ready = on_connection },
        .signals = { .fd = -1, .ready = on_signal },
    };
    struct commons *commons = &server.commons;
    int r = start(&server, options, error);
    if (r == 0) {
        log_line("version " PACKAGE_VERSION " listening at %s; workers: %u",
                 listener->address.sun_path, commons->pool.seat_count);
        sd_notify(false, "READY=1");
        r = serve(&server, options->idle_exit_ns, error);
        sd_notify(false, "STOPPING=1");
        events_watch(commons->events, &server.connections, 0);
    }
    listener_close(listener);

    if (!see_clients_off(commons)) {
        log_line("exiting with module code still running after %d s", STOP_GRACE_S);
        _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    pool_deinit(&commons->pool);
    mailbox_deinit(&commons->mailbox);
    timers_deinit(&commons->timers);
    events_free(commons->events);
    closep(&server.signals.fd);
    return r;
}
