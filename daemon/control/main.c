/* wsd's command line. */
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/control/detach.h"
#include "daemon/control/log.h"
#include "daemon/control/probe.h"
#include "daemon/control/server.h"
#include "daemon/sched/scheduler.h"
#include "proto/dial.h"
#include "proto/util.h"

#define EXIT_USAGE 2

#define DEFAULT_SPIN_US       200
#define MAX_SPIN_US           1000000
#define DEFAULT_STACK_MIB     64
#define MAX_STACK_MIB         2047
#define AUTOSTART_IDLE_EXIT_S 300

static const char usage[] =
    "Usage: wsd [OPTION...]\n"
    "Runs one pool of threads for every program that uses libwsclient.\n"
    "\n"
    "  --socket PATH        listen here (default: $WSD_SOCKET, else the user's socket)\n"
    "  --workers N          the size of the pool (default: one per allowed CPU)\n"
    "  --spin-us N          microseconds that an idle worker looks for work (default: 200)\n"
    "  --stack-mib N        the size of each worker's stack (default: 64)\n"
    "  --idle-exit SECONDS  exit after this long without clients (default: 0, never)\n"
    "  --autostart          as libwsclient starts it: in the background, on every CPU and\n"
    "                       with --idle-exit 300, unless a daemon is there already\n"
    "  --help, --version\n";

struct options {
    const char *socket_path;
    bool autostart;
    bool has_idle_exit;
    struct server_options server;
};

static uint32_t parse_number(const char *option, uint32_t least, uint32_t most)
{
    char *end;
    const intmax_t value = strtoimax(optarg, &end, 10);
    if (end == optarg || *end || value < least || value > most) {
        log_line("--%s takes a whole number from %u to %u, not '%s'", option, least, most, optarg);
        exit(EXIT_USAGE);
    }
    return (uint32_t)value;
}

static void parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        { "socket", required_argument, NULL, 's' },
        { "workers", required_argument, NULL, 'w' },
        { "spin-us", required_argument, NULL, 'p' },
        { "idle-exit", required_argument, NULL, 'i' },
        { "stack-mib", required_argument, NULL, 'k' },
        { "autostart", no_argument, NULL, 'a' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
        { 0 },
    };
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            options->socket_path = optarg;
            break;
        case 'w':
            options->server.pool.seat_count = parse_number("workers", 1, SCHEDULER_MAX_SEATS);
            break;
        case 'p':
            options->server.pool.spin_ns = parse_number("spin-us", 0, MAX_SPIN_US) * MICROSECOND;
            break;
        case 'k':
            options->server.pool.stack_size = (size_t)parse_number("stack-mib", 1, MAX_STACK_MIB)
                                              << 20;
            break;
        case 'i':
            options->server.idle_exit_ns = parse_number("idle-exit", 0, INT32_MAX) * SECOND;
            options->has_idle_exit = true;
            break;
        case 'a':
            options->autostart = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        case 'v':
            puts("wsd " PACKAGE_VERSION);
            exit(EXIT_SUCCESS);
        default:
            fputs("Try 'wsd --help'.\n", stderr);
            exit(EXIT_USAGE);
        }
    }
    if (optind < argc) {
        log_line("unexpected argument '%s'; try 'wsd --help'", argv[optind]);
        exit(EXIT_USAGE);
    }
    if (options->autostart && !options->has_idle_exit)
        options->server.idle_exit_ns = AUTOSTART_IDLE_EXIT_S * SECOND;
}

static void prepare_descriptors(void)
{
    /* Were a standard stream closed, output meant for it would go to a client's socket. */
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    closep(&fd);
    setlinebuf(stdout); /* For callbacks that print. */

    /* Each client takes one, and so does each module. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], PROBE_ARGUMENT) == 0)
        probe_main();
    struct options options = { .server.pool.spin_ns = DEFAULT_SPIN_US * MICROSECOND,
                               .server.pool.stack_size = (size_t)DEFAULT_STACK_MIB << 20 };
    parse_options(argc, argv, &options);
    if (options.autostart)
        detach_from_inheritance();
    prepare_descriptors();

    struct error error;
    CLEANUP(listener_close) struct listener listener;
    int r = listener_open(&listener, dial_named_socket(options.socket_path), &error);
    if (r == -EADDRINUSE && options.autostart)
        return EXIT_SUCCESS;
    if (r == 0 && options.autostart)
        r = detach_from_parent(listener.address.sun_path, &error);
    if (r == 0)
        r = server_run(&listener, &options.server, &error);
    if (r < 0)
        log_line("%s", error.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
