/* wsd's command line. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sysexits.h>

#include "common/base/oom.h"
#include "common/base/util.h"
#include "daemon/lifecycle/detach.h"
#include "daemon/lifecycle/reexec.h"
#include "daemon/lifecycle/supervisor.h"
#include "daemon/loop/log.h"
#include "daemon/modules/probe.h"
#include "daemon/modules/static_tls.h"
#include "daemon/monitor/reclaim.h"
#include "daemon/server.h"
#include "proto/wire/dial.h"
#include "proto/wire/paths.h"

#define EXIT_USAGE 2

#define AUTOSTART_IDLE_EXIT_S 300
#define OOM_ADJUSTMENT        (-900)
#define SYSTEM_GROUP          "wsd"

static const char usage[] =
    "Usage: wsd [OPTION...]\n"
    "Runs one pool of threads for every program that uses libwsclient.\n"
    "\n"
    "  --socket PATH         listen here (default: $WSD_SOCKET, else the user's socket)\n"
    "  --config FILE         read settings here (default: ~/.config/wsd/wsd.conf, if any)\n"
    "  --check               only check the settings\n"
    "  --system              as the system's service: listen at " SYSTEM_SOCKET_PATH ", trust the\n"
    "                        group " SYSTEM_GROUP ", and read " SYSCONFDIR "/wsd/wsd.conf\n"
    "  --autostart           as libwsclient starts it: in the background, on every CPU and\n"
    "                        with --idle-exit-s 300, unless a daemon is there already\n"
    "  --help, --version\n"
    "\n"
    "Settings, which override the file's; see wsd.conf(5):\n"
    "  --workers N           the size of the pool (default: auto, one per allowed CPU)\n"
    "  --smt yes|no          whether to use every thread of a core (default: yes)\n"
    "  --pin yes|no          whether to pin workers to CPUs (default: yes)\n"
    "  --spin-us N           microseconds that an idle worker looks for work (default: 200)\n"
    "  --stack-mib N         the size of each worker's stack (default: 64)\n"
    "  --idle-exit-s N       exit after this long without clients (default: 0, never)\n"
    "  --grace-ms N          how long a cancelled job's callbacks may go on (default: 2000)\n"
    "  --drain-ms N          how long jobs may take to end when it stops (default: 30000)\n"
    "  --trusted-group NAME  whose members may load their own modules (default: none)\n"
    "  --user-weight N       each user's weight in the shares, 1 to 100 (default: 1)\n"
    "  --user-max-workers N  the most seats that each user has at once (default: none)\n"
    "  --user-connections N\n"
    "  --client-LIMIT N, --user-LIMIT N\n"
    "                        where LIMIT is mapped-bytes, buffers, modules, jobs, job-bytes,\n"
    "                        follow-ups or threads\n";

struct options {
    char **config_word; /* The element of argv that contains the path of --config. */
    const char *socket_path, *config_path;
    bool autostart, is_system, only_checks;
    struct configuration configuration;
};

static void set(struct options *options, const char *name, const char *value)
{
    struct error error;
    if (configuration_override(&options->configuration, name, value, &error) < 0) {
        log_error("--%s", error.text);
        exit(EXIT_USAGE);
    }
}

static void parse_options(int argc, char **argv, struct options *options)
{
    struct option known[CONFIGURATION_MAX_OVERRIDES] = {
        { "socket", required_argument, NULL, 's' }, { "config", required_argument, NULL, 'c' },
        { "check", no_argument, NULL, 'k' },        { "system", no_argument, NULL, 'y' },
        { "autostart", no_argument, NULL, 'a' },    { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
    };
    size_t count = 0;
    while (known[count].name)
        count++;
    /* Each setting gets a distinct `val`, or getopt would accept an ambiguous abbreviation. */
    for (size_t i = 0; settings_name(i); i++)
        known[count++] = (struct option){ settings_name(i), required_argument, NULL, -2 - (int)i };

    opterr = 0;
    for (int option, index; (option = getopt_long(argc, argv, "h", known, &index)) != -1;) {
        switch (option) {
        case 's':
            options->socket_path = optarg;
            break;
        case 'c':
            options->config_path = optarg;
            options->config_word = &argv[optind - 1];
            break;
        case 'k':
            options->only_checks = true;
            break;
        case 'y':
            options->is_system = true;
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
            log_error("'%s' is no option, or lacks its value; try 'wsd --help'", argv[optind - 1]);
            exit(EXIT_USAGE);
        default:
            set(options, known[index].name, optarg);
        }
    }
    if (optind < argc) {
        log_error("unexpected argument '%s'; try 'wsd --help'", argv[optind]);
        exit(EXIT_USAGE);
    }
}

static int find_configuration(struct options *options, struct error *error)
{
    struct settings *defaults = &options->configuration.defaults;
    settings_init(defaults);
    if (options->autostart)
        defaults->idle_exit_s = AUTOSTART_IDLE_EXIT_S;
    if (options->is_system) /* If the group does not exist, this fails, and no group is trusted. */
        settings_set(defaults, "trusted-group", SYSTEM_GROUP, error);
    return configuration_find(&options->configuration, options->config_path, options->is_system,
                              error);
}

/* Keeps libraries that callbacks use from starting thread pools of their own inside the pool. */
static void keep_libraries_serial(void)
{
    static const char *const names[] = {
        "OMP_NUM_THREADS",  "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS", "RAYON_NUM_THREADS",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        setenv(names[i], "1", true);
}

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static void prepare_descriptors(void)
{
    /* Fill any closed standard stream, or output meant for it could go to a client's socket. */
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    closep(&fd);
    setlinebuf(stdout); /* This is for callbacks that print. */

    raise_limit(RLIMIT_NOFILE); /* Each client and each module takes a descriptor. */
}

static int open_listener(struct listener *listener, const struct options *options,
                         struct error *error)
{
    if (options->autostart) {
        detach_from_inheritance();
        /* The limit came from one client, but the daemon maps the buffers of all clients. */
        raise_limit(RLIMIT_AS);
    }
    prepare_descriptors();
    const char *path = dial_named_socket(options->socket_path);
    const int r =
        listener_open(listener, !path && options->is_system ? SYSTEM_SOCKET_PATH : path, error);
    return r == 0 && options->autostart ? detach_from_parent(listener->address.sun_path, error) : r;
}

static int run(struct options *options, char **argv, struct error *error)
{
    CLEANUP(listener_close) struct listener listener = { .fd = -1 };
    struct settings settings;
    int r = find_configuration(options, error);
    const bool is_reexec = r == 0 && reexec_inherit(&listener);
    if (r == 0 && !is_reexec) {
        r = configuration_read(&options->configuration, &settings, error);
        if (r == 0 && !options->only_checks)
            r = open_listener(&listener, options, error);
    } else {
        prepare_descriptors();
    }
    if (r < 0 || options->only_checks)
        return r == -EADDRINUSE && options->autostart ? 0 : r;
    struct carryover *carryover;
    if ((r = reexec_map_carryover(&carryover, error)) < 0)
        return r;
    if (!is_reexec)
        carryover->settings = settings;
    char word[PATH_MAX + sizeof "--config="];
    /* Make the path of --config absolute, since a re-execution may start in another directory. */
    if (options->config_word) {
        const bool is_joined = *options->config_word != options->config_path;
        snprintf(word, sizeof word, "%s%s", is_joined ? "--config=" : "",
                 options->configuration.path);
        *options->config_word = word;
    }
    reexec_prepare(argv, &listener);
    probe_prepare();
    if (oom_adjustment() > OOM_ADJUSTMENT)
        oom_adjust(OOM_ADJUSTMENT);
    reclaim_tune_malloc();
    return server_run(&listener, &options->configuration, carryover, error);
}

int main(int argc, char **argv)
{
    static_tls_reserve(argv);
    if (argc == 2 && strcmp(argv[1], PROBE_ARGUMENT) == 0)
        probe_main();
    log_init();
    struct options options = { 0 };
    parse_options(argc, argv, &options);
    keep_libraries_serial();

    struct error error;
    if (run(&options, argv, &error) == 0)
        return EXIT_SUCCESS;
    log_error("%s", error.text);
    supervisor_say_failed(error.text);
    /* wsd's units tell systemd not to restart after EX_CONFIG, but to wait for the next client. */
    return !options.only_checks && listener_turn_away(&error) ? EX_CONFIG : EXIT_FAILURE;
}
