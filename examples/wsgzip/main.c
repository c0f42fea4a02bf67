/* wsgzip: its command line, and files that appear whole or not at all. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gzip.h"

static const char usage[] =
    "Usage: wsgzip [-c] [-f] [-1 ... -9] [FILE...]\n"
    "Compresses each FILE to FILE.gz on wsd's pool, and keeps the original.\n"
    "With no FILE, or with -, compresses standard input to standard output.\n"
    "\n"
    "  -c        write to standard output\n"
    "  -f        replace an existing FILE.gz, or write to a terminal\n"
    "  -1 ... -9 faster ... smaller (default: 6)\n";

static bool to_stdout, force;

/* The output under its temporary name, for a signal to remove. */
static char draft[PATH_MAX];
static volatile sig_atomic_t has_draft;

static void remove_draft_and_die(int signal_number)
{
    if (has_draft)
        unlink(draft);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void handle_signals(void)
{
    static const int fatal[] = { SIGHUP, SIGINT, SIGTERM };
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        if (signal(fatal[i], remove_draft_and_die) == SIG_IGN)
            signal(fatal[i], SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static const char *fill_draft(const struct gzip *gzip, int input, const struct stat *status, int fd)
{
    FILE *output = fdopen(fd, "w");
    if (!output) {
        close(fd);
        return strerror(ENOMEM);
    }
    const char *failure = gzip_write(gzip, input, status, output);
    /* Without the original's group, that group's rights would go to another. */
    const bool same_group = fchown(fd, status->st_uid, status->st_gid) == 0 ||
                            fchown(fd, (uid_t)-1, status->st_gid) == 0;
    fchmod(fd, status->st_mode & (same_group ? 0777 : 0707));
    futimens(fd, (const struct timespec[]){ status->st_atim, status->st_mtim });
    return fclose(output) != 0 && !failure ? strerror(errno) : failure;
}

static const char *write_beside(const struct gzip *gzip, int input, const struct stat *status,
                                const char *path)
{
    char target[PATH_MAX];
    const char *slash = strrchr(path, '/');
    const int folder_length = slash ? (int)(slash + 1 - path) : 0;
    if (snprintf(target, sizeof target, "%s.gz", path) >= PATH_MAX ||
        snprintf(draft, sizeof draft, "%.*s.wsgzip-XXXXXX", folder_length, path) >= PATH_MAX)
        return strerror(ENAMETOOLONG);
    if (!force && lstat(target, &(struct stat){ 0 }) == 0)
        return "its .gz file exists; use -f to replace it";

    const int fd = mkstemp(draft);
    if (fd < 0)
        return strerror(errno);
    has_draft = true;
    const char *failure = fill_draft(gzip, input, status, fd);
    if (!failure && rename(draft, target) != 0)
        failure = strerror(errno);
    if (failure)
        unlink(draft);
    has_draft = false;
    return failure;
}

static const char *compress_file(const struct gzip *gzip, const char *path)
{
    const bool is_stdin = strcmp(path, "-") == 0, is_piped = is_stdin || to_stdout;
    if (is_piped && !force && isatty(STDOUT_FILENO))
        return "the output is a terminal; use -f to write to it";
    /* A FIFO that is to be refused must not hold it up. */
    const int input =
        is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | (is_piped ? 0 : O_NONBLOCK));
    if (input < 0)
        return strerror(errno);
    struct stat status;
    const char *failure;
    if (fstat(input, &status) != 0 || S_ISDIR(status.st_mode) ||
        (!is_piped && !S_ISREG(status.st_mode)))
        failure = "it is not a regular file";
    else if (is_piped)
        failure = gzip_write(gzip, input, &status, stdout);
    else
        failure = write_beside(gzip, input, &status, path);
    close(input);
    return failure;
}

/* A file's name must not be able to steer the terminal. */
static void complain(const char *path, const char *failure)
{
    char line[PATH_MAX + 1024];
    snprintf(line, sizeof line, "wsgzip: cannot compress %s: %s", path, failure);
    for (char *c = line; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
    fprintf(stderr, "%s\n", line);
}

int main(int argc, char **argv)
{
    static const struct option known[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
    struct gzip gzip = { .level = 6, .shows_progress = isatty(STDERR_FILENO) };
    for (int option; (option = getopt_long(argc, argv, "cfh123456789", known, NULL)) != -1;) {
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? EXIT_SUCCESS : 2;
        }
        to_stdout |= option == 'c';
        force |= option == 'f';
        gzip.level = isdigit(option) ? option - '0' : gzip.level;
    }
    const char *failure = gzip_connect(&gzip);
    if (failure) {
        complain("anything", failure);
        ws_disconnect(gzip.client);
        return EXIT_FAILURE;
    }

    handle_signals();
    int exit_status = EXIT_SUCCESS;
    for (int i = optind; i < argc || i == optind; i++) {
        const char *path = i < argc ? argv[i] : "-";
        failure = compress_file(&gzip, path);
        if (failure) {
            complain(path, failure);
            exit_status = EXIT_FAILURE;
        }
    }
    ws_disconnect(gzip.client);
    return exit_status;
}
