#include "daemon/server.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "daemon/clients/controls.h"
#include "daemon/clients/drain.h"
#include "daemon/faults/fault.h"
#include "daemon/faults/module_env.h"
#include "daemon/lifecycle/reexec.h"
#include "daemon/lifecycle/reexec_policy.h"
#include "daemon/lifecycle/reload.h"
#include "daemon/lifecycle/supervisor.h"
#include "daemon/loop/log.h"
#include "daemon/modules/interpose.h"
#include "daemon/pool/pool_status.h"
#include "daemon/requests/dispatch.h"
#include "daemon/workers/dispatch.h"

#define ACCEPT_PAUSE_NS (100 * MILLISECOND)

/*
 * How often a drain checks for idle clients, and for quiet streams. It has to poll, because jobs
 * from a ring end without telling the control thread.
 */
#define DRAIN_CHECK_NS (2 * MILLISECOND)
#define QUIET_CHECK_NS (50 * MILLISECOND)

/* How much longer than the grace period to wait at exit, for modules' destructors. */
#define LAST_WAIT_NS (3 * SECOND)

struct server {
    struct daemon_context daemon;
    struct source connections, signals, rounds;
    struct timer watchdog;
    unsigned stop_requests;
    uint64_t idle_since_ns;   /* 0 while there are clients. */
    uint64_t accept_again_ns; /* NO_DEADLINE unless accepting is paused. */
    struct reexec_policy policy;
    bool warned_of_accept;
};

static void on_connection(struct source *source)
{
    struct server *server = CONTAINER_OF(source, struct server, connections);
    const int fd = accept4(source->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    const int r = fd < 0 ? negative_errno() : client_accept(&server->daemon.clients, fd);
    if (r == 0 || r == -EAGAIN || r == -ECONNABORTED)
        return;

    /*
     * The daemon is out of descriptors or memory. The socket stays ready, so the loop would spin
     * unless it stopped watching the socket for a while.
     */
    if (!server->warned_of_accept)
        log_warning("new clients must wait: %s", strerror(-r));
    server->warned_of_accept = true;
    events_watch(server->daemon.loop.events, source, 0);
    server->accept_again_ns = now_ns() + ACCEPT_PAUSE_NS;
}

static void on_signal(struct source *source)
{
    struct server *server = CONTAINER_OF(source, struct server, signals);
    struct signalfd_siginfo signal;
    if (read(source->fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP)
        reload(&server->daemon, &(struct error){ 0 });
    else
        server->stop_requests++;
}

/*
 * Feeds systemd's watchdog. Since the daemon is awake anyway, it also checks for a new cpuset or
 * quota.
 */
static void on_watchdog(struct timer *timer)
{
    struct daemon_context *daemon = &CONTAINER_OF(timer, struct server, watchdog)->daemon;
    supervisor_feed_watchdog();
    timer->deadline_ns = now_ns() + supervisor_feeding_ns();
    /* This cannot fail, since the timer has just left its place in the heap. */
    timers_add(&daemon->loop.timers, timer);
    reload_if_outdated(daemon);
}

static uint32_t count_retired(const struct server *server)
{
    return reexec_policy_count_retired(&server->policy, &server->daemon);
}

static void on_round(struct source *source)
{
    struct server *server = CONTAINER_OF(source, struct server, rounds);
    struct daemon_context *daemon = &server->daemon;
    const uint32_t retired = count_retired(server);
    monitor_round(&daemon->monitor);
    reexec_policy_note_crashes(&server->policy, daemon);
    if (atomic_load(&daemon->pool.has_worked)) {
        reclaim_schedule(&daemon->reclaim);
        controls_schedule_check(&daemon->clients);
    }
    if (count_retired(server) == retired)
        return;
    fault_note_handled(count_retired(server));
    reexec_check_locks();
    clients_drop_faulty(&daemon->clients);
}

/*
 * Sends a control signal on to the control thread. Another thread can get one, because it unblocks
 * those signals while it starts a child process.
 */
static void pass_to_control_thread(int number)
{
    /* NOLINTBEGIN(bugprone-signal-handler): errno and tgkill() are safe, but not on its list. */
    const int saved_errno = errno;
    tgkill(getpid(), getpid(), number);
    errno = saved_errno;
    /* NOLINTEND(bugprone-signal-handler) */
}

static void do_nothing(int number)
{
    (void)number;
}

/*
 * Sets up signal handling. It must come before any thread is started, so that all inherit the mask.
 * No signal is left ignored, because a callback's child process would inherit that. With SIGCHLD
 * ignored, the daemon could not read a probe's exit status either.
 */
static int watch_signals(struct server *server, struct error *error)
{
    sigset_t set;
    module_env_control_signals(&set);
    pthread_sigmask(SIG_SETMASK, &set, NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction old;
        if (sigismember(&set, number))
            signal(number, pass_to_control_thread);
        else if (number == SIGPIPE)
            signal(number, do_nothing);
        else if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_IGN)
            signal(number, number == SIGCHLD ? SIG_DFL : do_nothing);
    }
    fault_prepare(&server->daemon.pool.monitor_ticker);
    interpose_prepare();
    server->signals.fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (server->signals.fd < 0)
        return fail_errno(error, "cannot watch for signals: %m");
    return events_watch(server->daemon.loop.events, &server->signals, POLLIN) < 0
               ? fail_memory(error)
               : 0;
}

static int start(struct server *server, struct error *error)
{
    struct daemon_context *daemon = &server->daemon;
    int r = control_loop_init(&daemon->loop, error);
    if (r == 0)
        r = watch_signals(server, error);
    if (r == 0)
        r = reload_apply(daemon, error);
    if (r == 0 && supervisor_feeding_ns() &&
        timers_add(&daemon->loop.timers, &server->watchdog) < 0)
        r = fail_memory(error);
    if (r < 0)
        return r;
    reclaim_init(&daemon->reclaim, &daemon->workers, &daemon->loop.timers);
    pool_status_open(daemon->pool.status);
    server->rounds.fd = daemon->pool.monitor_ticker.fd;
    return events_watch(daemon->loop.events, &server->rounds, POLLIN) < 0 ? fail_memory(error) : 0;
}

static int turn(struct server *server, uint64_t deadline_ns)
{
    const int r = control_loop_run_once(&server->daemon.loop, deadline_ns);
    clients_flush(&server->daemon.clients);
    return r;
}

static uint64_t idle_exit_time(struct server *server, uint64_t now)
{
    const uint64_t idle_exit_ns = server->daemon.settings.idle_exit_s * SECOND;
    if (!list_is_empty(&server->daemon.clients.all))
        server->idle_since_ns = 0;
    else if (!server->idle_since_ns)
        server->idle_since_ns = now;
    return idle_exit_ns && server->idle_since_ns ? server->idle_since_ns + idle_exit_ns
                                                 : NO_DEADLINE;
}

/* Serves clients. Returns 1 when it is time to re-execute, 0 when it is time to stop, or -errno. */
static int serve(struct server *server, struct error *error)
{
    int r = 0;
    while (r == 0 && !server->stop_requests) {
        const uint64_t now = now_ns(), exit_ns = idle_exit_time(server, now);
        if (now >= exit_ns)
            break;
        uint64_t deadline_ns = exit_ns;
        if (reexec_policy_is_due(&server->policy, &server->daemon, &deadline_ns))
            return 1;
        if (now >= server->accept_again_ns) {
            server->accept_again_ns = NO_DEADLINE;
            r = events_watch(server->daemon.loop.events, &server->connections, POLLIN);
        }
        if (r == 0)
            r = turn(server, MIN(deadline_ns, server->accept_again_ns));
    }
    return r < 0 ? fail(error, r, "the event loop failed: %s", strerror(-r)) : 0;
}

/*
 * Waits up to drain-ms for the jobs to end, and then tells the clients that the daemon is stopping.
 * A second request to stop cuts the wait short.
 */
static void drain(struct server *server)
{
    struct daemon_context *daemon = &server->daemon;
    const uint64_t deadline = deadline_after(daemon->settings.drain_ms);
    drain_begin(&daemon->clients);
    controls_apply_all(&daemon->clients);
    bool is_ready;
    for (uint64_t now, quiet_check_ns = 0; !(is_ready = drain_is_complete(&daemon->clients)) &&
                                           server->stop_requests < 2 &&
                                           (now = now_ns()) < deadline;) {
        if (now >= quiet_check_ns) {
            drain_quiet_streams(&daemon->clients);
            quiet_check_ns = now + QUIET_CHECK_NS;
        }
        if (turn(server, now + DRAIN_CHECK_NS) < 0)
            break;
    }
    if (!is_ready)
        log_warning("failing the jobs that have not ended");
    drain_announce_shutdown(&daemon->clients, server->stop_requests);
}

/* Closes every client, and waits. Returns whether all have gone, and all background tasks ended. */
static bool close_all_clients(struct server *server)
{
    struct daemon_context *daemon = &server->daemon;
    list_for_each(struct client, client, &daemon->clients.all, link)
        client_close(client);
    const uint64_t deadline = deadline_after(daemon->settings.grace_ms) + LAST_WAIT_NS;
    while (!count_retired(server) && now_ns() < deadline)
        if (list_is_empty(&daemon->clients.all) &&
            background_tasks_are_done(&daemon->loop.background))
            return true;
        else if (events_run_once(daemon->loop.events, deadline) < 0)
            break;
    return false;
}

int server_run(struct listener *listener, const struct configuration *configuration,
               struct carryover *carryover, struct error *error)
{
    struct server *server = map_zeros(sizeof *server); /* It is too large for a stack. */
    if (!server)
        return fail_memory(error);
    struct daemon_context *daemon = &server->daemon;
    daemon_context_init(daemon, carryover);
    daemon->configuration = configuration;
    daemon->settings = carryover->settings;
    daemon->sizing.is_users = listener_is_users(listener);
    daemon->redirects = interpose_redirects();
    daemon->clients.handle = request_handle;
    daemon->monitor.faulted.await_shared_locks = reexec_check_locks;
    server->connections = (struct source){ .fd = listener->fd, .ready = on_connection };
    server->signals = (struct source){ .fd = -1, .ready = on_signal };
    server->rounds.ready = on_round;
    server->watchdog.expire = on_watchdog;
    int r = start(server, error);
    if (r == 0) {
        log_info("version " PACKAGE_VERSION " listening at %s; workers: %u",
                 listener->address.sun_path, daemon->pool.seat_count);
        supervisor_say_ready(daemon->pool.seat_count, daemon->sizing.placement.unpinned);
        r = serve(server, error);
        events_watch(daemon->loop.events, &server->connections, 0);
        if (r <= 0) {
            supervisor_say_stopping();
            listener_close(listener);
        }
        drain(server);
    }
    if (r > 0 && !server->stop_requests) {
        log_info("renewing itself, to shed what modules have left; retired threads: %u, kept "
                 "modules: %" PRIu64,
                 count_retired(server), daemon->clients.unloader.residue.modules);
        clients_add_to_totals(&daemon->clients);
        reexec_now();
    }
    if (r > 0)
        supervisor_say_stopping();
    listener_close(listener);

    const bool have_all_gone = close_all_clients(server);
    if (!have_all_gone || daemon->clients.unloader.residue.modules) {
        if (!have_all_gone && !count_retired(server))
            log_warning("exiting with module code still running");
        background_tasks_abandon(&daemon->loop.background);
        _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    workers_stop(&daemon->workers);
    placement_deinit(&daemon->sizing.placement);
    control_loop_deinit(&daemon->loop);
    closep(&server->signals.fd);
    munmap(server, sizeof *server);
    return MIN(r, 0);
}
