/* wsctl's command line, and its one exchange with the daemon. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "proto/dial.h"
#include "proto/text.h"
#include "proto/util.h"
#include "wsctl/status.h"

#define EXIT_USAGE 2

static const char usage[] = "Usage: wsctl [--socket PATH] status [--json]\n"
                            "Shows the workers and the clients of a running wsd. Starts nothing.\n"
                            "\n"
                            "  --socket PATH  the daemon to ask (default: $WSD_SOCKET, else the "
                            "user's, else the system's)\n"
                            "  --json         print one JSON object in place of tables\n"
                            "  --help, --version\n";

static int complain(int exit_status, const struct error *error)
{
    char line[4 * ERROR_TEXT_SIZE];
    fprintf(stderr, "wsctl: %s\n", text_printable(line, sizeof line, error->text));
    return exit_status;
}

static int show_status(const char *socket_path, bool json, struct error *error)
{
    CLEANUP(dial_close) struct dial dial;
    int r = dial_open(&dial, socket_path, 0, error);
    if (r < 0)
        return r;

    Wsd__GetStatus get = WSD__GET_STATUS__INIT;
    Wsd__Request request = WSD__REQUEST__INIT;
    request.body_case = WSD__REQUEST__BODY_GET_STATUS;
    request.get_status = &get;
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    r = dial_call(&dial, &request, &reply, error);
    if (r < 0)
        return r;
    if (reply->body_case != WSD__REPLY__BODY_DAEMON_STATUS)
        return fail(error, -EPROTO, "the daemon's reply is not a status");

    if (!json)
        status_print_tables(reply->daemon_status);
    else if (status_print_json(reply->daemon_status) < 0 && !ferror(stdout))
        return fail_memory(error);
    return fflush(stdout) || ferror(stdout) ? fail_errno(error, "cannot write the status: %m") : 0;
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        { "socket", required_argument, NULL, 's' },
        { "json", no_argument, NULL, 'j' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
        { 0 },
    };
    const char *socket_path = NULL;
    bool json = false;
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            socket_path = optarg;
            break;
        case 'j':
            json = true;
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case 'v':
            puts("wsctl " PACKAGE_VERSION);
            return EXIT_SUCCESS;
        default:
            fputs("Try 'wsctl --help'.\n", stderr);
            return EXIT_USAGE;
        }
    }

    struct error error;
    if (optind == argc) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    const char *stray = argv[optind + (strcmp(argv[optind], "status") == 0)];
    if (stray) {
        error_format(&error, "unknown command or argument '%s'; try 'wsctl --help'", stray);
        return complain(EXIT_USAGE, &error);
    }
    return show_status(socket_path, json, &error) < 0 ? complain(EXIT_FAILURE, &error)
                                                      : EXIT_SUCCESS;
}
