/* wsrun's command line. It sets the environment, and then becomes the command. */
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/util.h"
#include "proto/wire/paths.h"
#include "wsrun/command.h"

/* These are the statuses of env(1), which a command is unlikely to have itself. */
#define EXIT_OWN_FAILURE    125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND      127

#define ASAN_OPTION "verify_asan_link_order=0"

static const char usage[] =
    "Usage: wsrun [OPTION...] COMMAND [ARGUMENT...]\n"
    "       wsrun [OPTION...] --env\n"
    "Runs a command, and all that it starts, with its OpenMP and BLAS threads on wsd's shared "
    "pool.\n"
    "\n"
    "  --priority P       urgent, normal or batch (default: $WSD_PRIORITY, else normal,\n"
    "                     or batch at a nice value of 10 or more)\n"
    "  --max-workers N    the most seats that each process uses at once\n"
    "  --socket PATH      the daemon (default: $WSD_SOCKET, else the user's, else the system's)\n"
    "  --verbose          say which runtimes each process has, and what is done with them\n"
    "  --env              print the environment for a unit file or a profile, and run nothing\n"
    "  --help, --version\n";

static const struct option known[] = {
    { "priority", required_argument, NULL, 'p' },
    { "max-workers", required_argument, NULL, 'n' },
    { "socket", required_argument, NULL, 's' },
    { "verbose", no_argument, NULL, 'V' },
    { "env", no_argument, NULL, 'e' },
    { "help", no_argument, NULL, 'h' },
    { "version", no_argument, NULL, 'v' },
    { 0 },
};

static const char *const variables[] = { "LD_PRELOAD",      "ASAN_OPTIONS", "WSD_PRIORITY",
                                         "WSD_MAX_WORKERS", "WSD_SOCKET",   "WSD_VERBOSE" };

/* Prints a line, and exits unless the status is 0. */
__attribute__((format(printf, 2, 3))) static void say(int status, const char *format, ...)
{
    char text[ERROR_TEXT_SIZE], shown[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "wsrun: %s\n", text_printable(shown, sizeof shown, text));
    if (status)
        exit(status);
}

#define refuse(format, ...) say(EXIT_OWN_FAILURE, format "; try 'wsrun --help'", __VA_ARGS__)

static void set(const char *name, const char *value)
{
    if ((*value ? setenv(name, value, 1) : unsetenv(name)) < 0)
        say(EXIT_OWN_FAILURE, "cannot set %s: %m", name);
}

/* `source` is the option or the variable that the value came from. */
static void check_priority(const char *source, const char *value)
{
    if (value && strcmp(value, "urgent") != 0 && strcmp(value, "normal") != 0 &&
        strcmp(value, "batch") != 0)
        refuse("%s takes urgent, normal or batch, not '%s'", source, value);
}

static void check_max_workers(const char *source, const char *value)
{
    uint64_t count = 0;
    const char *rest = value ? text_read_number(value, &count) : NULL;
    if (value && (!rest || *rest || !count))
        refuse("%s takes a whole number above 0, not '%s'", source, value);
}

/* The path is made absolute if that fits, since the command may change its directory. */
static void set_socket(const char *path)
{
    struct sockaddr_un address;
    struct error error;
    if (!*path || paths_address(path, &address, &error) < 0)
        refuse("--socket: %s", *path ? error.text : "the path is empty");
    CLEANUP(freep) char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    char full[sizeof address.sun_path];
    const bool fits =
        folder && snprintf(full, sizeof full, "%s/%s", folder, path) < (int)sizeof full;
    set("WSD_SOCKET", fits ? full : path);
}

/* Returns whether --env was given. */
static bool parse_options(int argc, char **argv)
{
    bool prints = false;
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "+h", known, NULL)) != -1;) {
        switch (option) {
        case 'p':
            check_priority("--priority", optarg);
            set("WSD_PRIORITY", optarg);
            break;
        case 'n':
            check_max_workers("--max-workers", optarg);
            set("WSD_MAX_WORKERS", optarg);
            break;
        case 's':
            set_socket(optarg);
            break;
        case 'V':
            set("WSD_VERBOSE", "1");
            break;
        case 'e':
            prints = true;
            break;
        case 'h':
        case 'v':
            fputs(option == 'h' ? usage : "wsrun " PACKAGE_VERSION "\n", stdout);
            exit(fclose(stdout) == 0 ? EXIT_SUCCESS : EXIT_OWN_FAILURE);
        default:
            refuse("'%s' is no option, or lacks its value", argv[optind - 1]);
        }
    }
    check_priority("WSD_PRIORITY", paths_getenv("WSD_PRIORITY"));
    check_max_workers("WSD_MAX_WORKERS", paths_getenv("WSD_MAX_WORKERS"));
    return prints;
}

/* Takes an item out of a list with colons, and then puts it first if it `is_wanted`. */
static void edit_list(const char *name, const char *item, bool is_wanted)
{
    const char *old = paths_getenv(name);
    CLEANUP(freep) char *copy = strdup(old ? old : "");
    CLEANUP(freep) char *list = malloc(strlen(item) + (old ? strlen(old) : 0) + 2);
    if (!copy || !list) {
        say(EXIT_OWN_FAILURE, "out of memory");
        return;
    }
    char *end = stpcpy(list, is_wanted ? item : "");
    for (char *rest = copy, *other; (other = strsep(&rest, ":"));)
        if (*other && strcmp(other, item) != 0)
            end = stpcpy(stpcpy(end, end == list ? "" : ":"), other);
    set(name, list);
}

static const char *find_runtime(void)
{
    const char *path = paths_getenv("WSD_OPENMP_LIBRARY");
    if (!path)
        path = OPENMPDIR "/libgomp.so.1";
    if (access(path, R_OK) < 0)
        say(EXIT_OWN_FAILURE, "cannot read the OpenMP runtime, %s: %m", path);
    if (*path != '/' || strpbrk(path, " :$"))
        say(EXIT_OWN_FAILURE, "cannot preload %s: its path must be absolute, with no space, : or $",
            path);
    return path;
}

/* A shell and systemd both read a value in double quotes in the same way. */
static void print_variable(const char *name, const char *value)
{
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    const char *quote = value[strspn(value, plain)] ? "\"" : "";
    printf("%s=%s", name, quote);
    for (; *value; value++)
        printf("%s%c", strchr("\"\\$`", *value) ? "\\" : "", *value);
    printf("%s\n", quote);
}

int main(int argc, char **argv)
{
    const bool prints = parse_options(argc, argv);
    const char *command = argv[optind];
    if (prints && command)
        refuse("--env runs nothing, so '%s' is unexpected", command);
    if (!prints && !command) {
        fputs(usage, stderr);
        return EXIT_OWN_FAILURE;
    }

    const char *runtime = find_runtime();
    const struct verdict verdict =
        command ? command_inspect(command, runtime) : (struct verdict){ 0 };
    if (verdict.reason && paths_getenv("WSD_VERBOSE"))
        say(0, "%s %s, and runs outside the pool", command, verdict.reason);
    edit_list("LD_PRELOAD", runtime, !verdict.rejects_runtime);
    edit_list("ASAN_OPTIONS", ASAN_OPTION, true);

    if (command) {
        execvp(command, argv + optind);
        say(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, "cannot run %s: %m", command);
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (paths_getenv(variables[i]))
            print_variable(variables[i], paths_getenv(variables[i]));
    if (fclose(stdout) != 0)
        say(EXIT_OWN_FAILURE, "cannot write the environment: %m");
    return EXIT_SUCCESS;
}
