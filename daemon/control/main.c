/* wsd's command line. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "daemon/control/detach.h"
#include "daemon/control/log.h"
#include "daemon/control/probe.h"
#include "daemon/control/renewal.h"
#include "daemon/control/server.h"
#include "proto/dial.h"
#include "proto/util.h"

#define EXIT_USAGE 2

#define MAX_OPTIONS 64

#define AUTOSTART_IDLE_EXIT_S "300"

static const char usage[] =
    "Usage: wsd [OPTION...]\n"
    "Runs one pool of threads for every program that uses libwsclient.\n"
    "\n"
    "  --socket PATH         listen here (default: $WSD_SOCKET, else the user's socket)\n"
    "  --autostart           as libwsclient starts it: in the background, on every CPU and\n"
    "                        with --idle-exit 300, unless a daemon is there already\n"
    "  --help, --version\n"
    "\n"
    "Settings:\n"
    "  --workers N           the size of the pool (default: one per allowed CPU)\n"
    "  --spin-us N           microseconds that an idle worker looks for work (default: 200)\n"
    "  --stack-mib N         the size of each worker's stack (default: 64)\n"
    "  --idle-exit SECONDS   exit after this long without clients (default: 0, never)\n"
    "  --grace-ms N          how long a cancelled job's callbacks may go on (default: 2000)\n"
    "  --drain-ms N          how long jobs may take to end when it stops (default: 30000)\n"
    "  --trusted-group NAME  whose members may load their own modules (default: none)\n"
    "  --user-connections N\n"
    "  --client-LIMIT N, --user-LIMIT N\n"
    "                        where LIMIT is mapped-bytes, buffers, modules, jobs, job-bytes,\n"
    "                        follow-ups or threads\n";

struct options {
    const char *socket_path;
    bool autostart;
    bool has_idle_exit;
    struct settings settings;
};

static void set(struct options *options, const char *name, const char *value)
{
    struct error error;
    if (settings_set(&options->settings, name, value, &error) < 0) {
        log_line("--%s", error.text);
        exit(EXIT_USAGE);
    }
    options->has_idle_exit |= strcmp(name, "idle-exit") == 0;
}

static void parse_options(int argc, char **argv, struct options *options)
{
    struct option known[MAX_OPTIONS] = {
        { "socket", required_argument, NULL, 's' },
        { "autostart", no_argument, NULL, 'a' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
    };
    size_t count = 0;
    while (known[count].name)
        count++;
    /* Each has a value of its own, or getopt would let an ambiguous abbreviation pass. */
    for (size_t i = 0; settings_name(i); i++)
        known[count++] = (struct option){ settings_name(i), required_argument, NULL, -2 - (int)i };

    for (int option, index; (option = getopt_long(argc, argv, "h", known, &index)) != -1;) {
        switch (option) {
        case 's':
            options->socket_path = optarg;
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
        case '?':
            fputs("Try 'wsd --help'.\n", stderr);
            exit(EXIT_USAGE);
        default:
            set(options, known[index].name, optarg);
        }
    }
    if (optind < argc) {
        log_line("unexpected argument '%s'; try 'wsd --help'", argv[optind]);
        exit(EXIT_USAGE);
    }
    if (options->autostart && !options->has_idle_exit)
        set(options, "idle-exit", AUTOSTART_IDLE_EXIT_S);
}

/* A library that a callback calls would otherwise start a pool inside the pool. */
static void keep_libraries_serial(void)
{
    static const char *const names[] = {
        "OMP_NUM_THREADS",  "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS", "RAYON_NUM_THREADS",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        setenv(names[i], "1", true);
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

static int open_listener(struct listener *listener, const struct options *options,
                         struct error *error)
{
    if (renewal_inherit(listener)) {
        prepare_descriptors();
        return 0;
    }
    if (options->autostart)
        detach_from_inheritance();
    prepare_descriptors();
    const int r = listener_open(listener, dial_named_socket(options->socket_path), error);
    return r == 0 && options->autostart ? detach_from_parent(listener->address.sun_path, error) : r;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], PROBE_ARGUMENT) == 0)
        probe_main();
    struct options options = { 0 };
    settings_init(&options.settings);
    parse_options(argc, argv, &options);
    keep_libraries_serial();

    struct error error;
    CLEANUP(listener_close) struct listener listener;
    int r = open_listener(&listener, &options, &error);
    if (r == -EADDRINUSE && options.autostart)
        return EXIT_SUCCESS;
    if (r == 0) {
        renewal_prepare(argv, &listener);
        r = server_run(&listener, &options.settings, &error);
    }
    if (r < 0)
        log_line("%s", error.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
