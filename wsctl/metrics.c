/* wsctl metrics: the daemon's totals, in Prometheus's text format. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "wsctl/ask.h"
#include "wsctl/commands.h"
#include "wsctl/output.h"

#define METRIC(NAME) [WSD__METRIC__METRIC_##NAME]

/* A name that ends in _total is a counter's, and one with _seconds is of a time. */
static const struct family {
    const char *name;
    const char *kind_label; /* The label for a sample's `kind`. */
    const char *help;
} families[] = {
    METRIC(START_TIME) = { "start_time_seconds", NULL,
                           "When the daemon started and its counters were 0, since the epoch." },
    METRIC(REEXECS) = { "reexecs_total", NULL, "How often the daemon has re-executed itself." },
    METRIC(SEATS) = { "seats", NULL, "The size of the pool." },
    METRIC(SEAT_TIME) = { "seat_busy_seconds_total", NULL,
                          "Time that each seat has spent in jobs and loans." },
    METRIC(CLIENTS) = { "clients", "state", "Clients that are connected." },
    METRIC(JOBS_ACTIVE) = { "jobs_active", NULL, "Jobs and loans that have not ended." },
    METRIC(POOL_TIME) = { "pool_seconds_total", NULL, "Time on seats, in jobs and loans." },
    METRIC(CALLER_TIME) = { "caller_seconds_total", NULL,
                            "Time that clients report for their own calling threads." },
    METRIC(STARTS) = { "starts_total", NULL, "Jobs, batches and loans that have got a seat." },
    METRIC(QUEUED_TIME) = { "queued_seconds_total", NULL,
                            "Time that jobs, batches and loans waited for their first seat." },
    METRIC(JOBS) = { "jobs_total", "outcome", "Jobs that have ended in the pool." },
    METRIC(LOANS) = { "loans_total", NULL, "Seats that were lent to clients' threads." },
    METRIC(LOANS_RECALLED) = { "loans_recalled_total", NULL, "Loans that the daemon took back." },
    METRIC(LOANS_OVERDUE) = { "loans_overdue_total", NULL,
                              "Recalled loans that were not returned in time." },
    METRIC(FAULTS) = { "faults_total", "kind", "Threads that modules' code has lost." },
    METRIC(LIMITS_HIT) = { "limits_hit_total", "limit", "How often each limit refused something." },
};

/* Prints a label. Its value is printable already, so only two characters need an escape. */
static void print_label(unsigned *count, const char *name, const char *value)
{
    printf("%c%s=\"", (*count)++ ? ',' : '{', name);
    for (; *value; value++)
        printf("%s%c", strchr("\"\\", *value) ? "\\" : "", *value);
    putchar('"');
}

static void print_number_label(unsigned *count, const char *name, uint32_t value)
{
    char text[16];
    snprintf(text, sizeof text, "%u", value);
    print_label(count, name, text);
}

/* Each user has many samples, and looking up a name may ask a server, so names are kept. */
static const char *name_of(uint32_t uid)
{
    static struct known {
        uint32_t uid;
        char name[TEXT_SIZE];
    } cache[257];
    struct known *known = cache;
    while (known->name[0] && known->uid != uid && known < cache + COUNT_OF(cache) - 1)
        known++;
    if (!known->name[0] || known->uid != uid)
        format_user(known->name, known->uid = uid);
    return known->name;
}

static void print_sample(const struct family *family, const Wsd__Sample *sample)
{
    unsigned labels = 0;
    printf("wsd_%s", family->name);
    if (sample->has_seat)
        print_number_label(&labels, "seat", sample->seat);
    if (sample->has_uid && sample->uid == WIRE_OTHER_USERS) {
        print_label(&labels, "uid", "other");
        print_label(&labels, "user", "(other)");
    } else if (sample->has_uid) {
        print_number_label(&labels, "uid", sample->uid);
        print_label(&labels, "user", name_of(sample->uid));
    }
    if (sample->has_priority)
        print_label(&labels, "priority", priority_name(sample->priority));
    if (sample->kind && family->kind_label)
        print_label(&labels, family->kind_label, PRINTABLE(sample->kind));
    fputs(labels ? "} " : " ", stdout);
    if (strstr(family->name, "_seconds"))
        printf("%" PRIu64 ".%09" PRIu64 "\n", sample->value / SECOND, sample->value % SECOND);
    else
        printf("%" PRIu64 "\n", sample->value);
}

/* The format wants each family's samples together. Metrics of a later daemon are left out. */
static int print_metrics(const Wsd__Metrics *metrics, struct error *error)
{
    for (const struct family *family = families + 1; family < families + COUNT_OF(families);
         family++) {
        printf("# HELP wsd_%s %s\n# TYPE wsd_%s %s\n", family->name, family->help, family->name,
               strstr(family->name, "_total") ? "counter" : "gauge");
        for (size_t i = 0; i < metrics->n_samples; i++)
            if (metrics->samples[i]->metric == family - families)
                print_sample(family, metrics->samples[i]);
    }
    return finish_output(error);
}

/* A collector must never see half a file, so the text is written beside it and then renamed. */
static int replace_file(const Wsd__Metrics *metrics, const char *path, struct error *error)
{
    char draft[PATH_MAX + 16];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    CLEANUP(closep) const int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot create a file beside %s: %m", path);
    const mode_t mask = umask(0);
    fchmod(fd, 0666 & ~mask);
    dup2(fd, STDOUT_FILENO);
    int r = print_metrics(metrics, error);
    if (r == 0 && rename(draft, path) < 0)
        r = fail_errno(error, "cannot replace %s: %m", path);
    if (r < 0)
        unlink(draft);
    return r;
}

int command_metrics(struct dial *dial, const struct options *options, struct error *error)
{
    const char *path = options->output_path;
    struct stat status;
    if (path && lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(error, -EINVAL, "%s is not a regular file, so --output will not replace it",
                    path);
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    const int r =
        ask(dial, REQUEST(GET_METRICS, get_metrics, &(Wsd__GetMetrics)WSD__GET_METRICS__INIT),
            WSD__REPLY__BODY_METRICS, &reply, error);
    if (r != 0)
        return r;
    return path ? replace_file(reply->metrics, path, error) : print_metrics(reply->metrics, error);
}
