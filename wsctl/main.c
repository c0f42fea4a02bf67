/* wsctl's command line. */
#include <getopt.h>
#include <stdarg.h>
#include <string.h>

#include "common/base/user.h"
#include "wsctl/commands.h"
#include "wsctl/output.h"

#define EXIT_USAGE 2

static const char usage[] =
    "Usage: wsctl [--socket PATH] [--json] COMMAND\n"
    "Watches and steers a running wsd. Starts nothing.\n"
    "\n"
    "  status                  the workers and the clients, with their totals\n"
    "  top [--interval SECONDS] [--count N]\n"
    "                          a live view of each core and client\n"
    "  jobs                    the jobs in the pool, with their progress\n"
    "  cancel [JOB...] [--pid PID]\n"
    "                          cancel those jobs, and all of that process's\n"
    "  set WHO [--priority urgent|normal|batch|default] [--max-workers N|default]\n"
    "                          change the priority of its jobs, or limit its seats\n"
    "  pause WHO, resume WHO   hold its jobs where they are, and let them go on\n"
    "                          WHO is --pid PID, --client ID or --user NAME\n"
    "  metrics [--output FILE] the totals, in Prometheus's text format\n"
    "  modules                 the modules that clients have loaded\n"
    "  trace [--seconds SECONDS] [--output FILE]\n"
    "                          record which job runs on which core, for Perfetto (default: 2 s)\n"
    "  reload                  read the configuration again, and resize the pool\n"
    "\n"
    "  --socket PATH           the daemon (default: $WSD_SOCKET, else the user's, else the "
    "system's)\n"
    "  --json                  print JSON in place of tables\n"
    "  --help, --version\n";

static const struct option known[] = {
    { "socket", required_argument, NULL, 's' },      { "json", no_argument, NULL, 'j' },
    { "interval", required_argument, NULL, 'i' },    { "count", required_argument, NULL, 'n' },
    { "pid", required_argument, NULL, 'p' },         { "seconds", required_argument, NULL, 'd' },
    { "output", required_argument, NULL, 'o' },      { "help", no_argument, NULL, 'h' },
    { "version", no_argument, NULL, 'v' },           { "client", required_argument, NULL, 'c' },
    { "user", required_argument, NULL, 'u' },        { "priority", required_argument, NULL, 'r' },
    { "max-workers", required_argument, NULL, 'w' }, { 0 },
};

static const struct {
    const char *name;
    command *run;
    const char *takes; /* The options that it accepts, by their letters in `known`. */
} commands[] = {
    { "status", command_status, "sj" },   { "top", command_top, "sjin" },
    { "jobs", command_jobs, "sj" },       { "cancel", command_cancel, "sjp" },
    { "modules", command_modules, "sj" }, { "trace", command_trace, "sjdo" },
    { "reload", command_reload, "sj" },   { "set", command_set, "sjpcurw" },
    { "pause", command_pause, "sjpcu" },  { "resume", command_resume, "sjpcu" },
    { "metrics", command_metrics, "so" },
};

__attribute__((format(printf, 1, 2))) static _Noreturn void refuse(const char *format, ...)
{
    char text[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "wsctl: %s; try 'wsctl --help'\n", PRINTABLE(text));
    exit(EXIT_USAGE);
}

static uint64_t parse_seconds(const struct option *option)
{
    char *end;
    const double value = strtod(optarg, &end);
    if (*end || !(value >= 0.01 && value <= 3600))
        refuse("--%s takes seconds from 0.01 to 3600, not '%s'", option->name, optarg);
    return (uint64_t)(value * (double)SECOND);
}

static uint64_t parse_count(const struct option *option)
{
    uint64_t value;
    const char *rest = text_read_number(optarg, &value);
    if (!rest || *rest || value < 1 || value > INT32_MAX)
        refuse("--%s takes a whole number above 0, not '%s'", option->name, optarg);
    return value;
}

static void parse_priority(Wsd__SetControls *controls)
{
    controls->has_priority = false;
    WIRE_SET(controls, unsets_priority, strcasecmp(optarg, "default") == 0);
    for (int64_t priority = -1; priority <= 1; priority++)
        if (strcasecmp(optarg, priority_name(priority)) == 0)
            WIRE_SET(controls, priority, priority);
    if (!controls->has_priority && !controls->unsets_priority)
        refuse("--priority takes urgent, normal, batch or default, not '%s'", optarg);
}

/* Parses an option of set, pause or resume. */
static void parse_control(const struct option *option, Wsd__SetControls *controls)
{
    if (option->val == 'c')
        WIRE_SET(controls, client, parse_count(option));
    else if (option->val == 'r')
        parse_priority(controls);
    else if (option->val == 'w')
        WIRE_SET(controls, max_workers,
                 strcasecmp(optarg, "default") == 0 ? 0 : (uint32_t)parse_count(option));
    else if (!(controls->has_uid = user_find(optarg, &controls->uid)))
        refuse("there is no user '%s'", optarg);
}

/* Parses the options, and sets given[i] if known[i] was among them. */
static void parse_options(int argc, char **argv, struct options *options, bool *given)
{
    opterr = 0;
    for (int option, index = 0; (option = getopt_long(argc, argv, "h", known, &index)) != -1;) {
        options->subject_count += strchr("pcu", option) != NULL;
        given[index] = true;
        switch (option) {
        case 's':
            options->socket_path = optarg;
            break;
        case 'j':
            options->json = true;
            break;
        case 'i':
            options->interval_ns = parse_seconds(&known[index]);
            break;
        case 'n':
            options->count = parse_count(&known[index]);
            break;
        case 'p':
            options->pid = parse_count(&known[index]);
            WIRE_SET(&options->controls, pid, (uint32_t)options->pid);
            break;
        case 'd':
            options->duration_ns = parse_seconds(&known[index]);
            break;
        case 'o':
            options->output_path = optarg;
            break;
        case 'c':
        case 'u':
        case 'r':
        case 'w':
            parse_control(&known[index], &options->controls);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        case 'v':
            puts("wsctl " PACKAGE_VERSION);
            exit(EXIT_SUCCESS);
        default:
            refuse("'%s' is no option, or lacks its value", argv[optind - 1]);
        }
    }
}

static void check_controls(const char *name, const struct options *options)
{
    const Wsd__SetControls *controls = &options->controls;
    if (options->subject_count != 1)
        refuse("%s needs exactly one of --pid, --client and --user", name);
    if (strcmp(name, "set") == 0 && !controls->has_unsets_priority && !controls->has_max_workers)
        refuse("set needs --priority or --max-workers");
}

static command *choose_command(const char *name, const struct options *options, const bool *given)
{
    size_t chosen = 0;
    while (strcmp(commands[chosen].name, name) != 0)
        if (++chosen == COUNT_OF(commands))
            refuse("unknown command '%s'", name);
    for (size_t i = 0; known[i].name; i++)
        if (given[i] && !strchr(commands[chosen].takes, known[i].val))
            refuse("%s has no option --%s", name, known[i].name);

    if (strchr(commands[chosen].takes, 'u'))
        check_controls(name, options);
    const bool cancels = commands[chosen].run == command_cancel;
    if (cancels && !options->pid && !*options->words)
        refuse("cancel needs a job or --pid");
    for (char **word = options->words; *word; word++)
        if (!cancels)
            refuse("unexpected argument '%s'", *word);
        else if (!parse_job(*word, &(uint64_t){ 0 }, &(uint64_t){ 0 }))
            refuse("'%s' is not a job as `wsctl jobs` shows them, such as 3.17", *word);
    return commands[chosen].run;
}

int main(int argc, char **argv)
{
    struct options options = { .interval_ns = SECOND,
                               .duration_ns = 2 * SECOND,
                               .controls = WSD__SET_CONTROLS__INIT };
    bool given[COUNT_OF(known)] = { false };
    parse_options(argc, argv, &options, given);
    if (optind == argc) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    options.words = argv + optind + 1;
    command *run = choose_command(argv[optind], &options, given);

    /* `top` reconnects by itself, so it need not hold off the daemon's re-execution. */
    const uint64_t features = run == command_top ? WSD__FEATURE__FEATURE_REATTACH : 0;
    struct error error;
    CLEANUP(dial_close) struct dial dial;
    if (dial_open(&dial, options.socket_path, features, &error) == 0 &&
        run(&dial, &options, &error) == 0 && finish_output(&error) == 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "wsctl: %s\n", PRINTABLE(error.text));
    return EXIT_FAILURE;
}
