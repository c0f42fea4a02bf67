/*
 * wsctl trace: writes a trace in the JSON of Chrome's trace viewer, with a thread for each worker.
 */
#include <signal.h>

#include "wsctl/ask.h"
#include "wsctl/commands.h"
#include "wsctl/output.h"

/* Writes the JSON one event at a time, since there may be a million events. */
struct writer {
    uint32_t pid;
    uint64_t events;
    bool lacks_memory;
};

/* Writes `event`, and releases it. */
static void write_event(struct writer *writer, json_t *event)
{
    fputs(writer->events++ ? ",\n" : "{\"traceEvents\": [\n", stdout);
    writer->lacks_memory |= !event;
    json_dumpf(event, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(event);
}

static void write_name(struct writer *writer, const char *what, size_t worker, const char *name)
{
    write_event(writer,
                json_pack("{ss ss sI sI s{ss}}", "ph", "M", "name", what, "pid",
                          number(writer->pid), "tid", number(worker + 1), "args", "name", name));
}

static void write_names(struct writer *writer, const Wsd__Status *status)
{
    write_name(writer, "process_name", 0, "wsd");
    for (size_t i = 0; i < status->n_workers; i++) {
        char name[48];
        const int length = snprintf(name, sizeof name, "worker %zu", i);
        if (status->workers[i]->has_cpu)
            snprintf(name + length, sizeof name - (size_t)length, ", CPU %u",
                     status->workers[i]->cpu);
        write_name(writer, "thread_name", i, name);
    }
}

/* clang-format off */
static json_t *stretch_json(const Wsd__Stretch *stretch, uint32_t pid)
{
    json_t *args = !stretch->has_client
                       ? json_object()
                       : json_pack("{ss sI ss sI}",
                                   "job", JOB_ID(stretch->client, stretch->job),
                                   "client", number(stretch->client),
                                   "name", PRINTABLE(stretch->client_name),
                                   "pid", number(stretch->pid));
    return json_pack("{ss ss ss sI sI sf sf so}",
                     "ph", "X",
                     "name", stretch->has_client ? PRINTABLE(stretch->callback) : "(another user)",
                     "cat", "job",
                     "pid", number(pid),
                     "tid", number(stretch->worker + UINT64_C(1)),
                     "ts", (double)stretch->start_ns / MICROSECOND,
                     "dur", (double)stretch->ns / MICROSECOND,
                     "args", args);
}
/* clang-format on */

/*
 * Starts a trace, and waits for `ns`. Ctrl-C ends the wait early, and the trace is still written.
 */
static int record(struct dial *dial, uint64_t ns, struct error *error)
{
    sigset_t interrupt, before;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, &before);
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    const int r =
        ask(dial, REQUEST(START_TRACE, start_trace, &(Wsd__StartTrace)WSD__START_TRACE__INIT),
            WSD__REPLY__BODY__NOT_SET, &reply, error);
    const struct timespec time = timespec_of(ns);
    if (r == 0)
        sigtimedwait(&interrupt, NULL, &time);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}

static int write_stretches(struct dial *dial, struct writer *writer, uint64_t *dropped,
                           struct error *error)
{
    for (;;) {
        CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
        const int r =
            ask(dial, REQUEST(READ_TRACE, read_trace, &(Wsd__ReadTrace)WSD__READ_TRACE__INIT),
                WSD__REPLY__BODY_TRACE, &reply, error);
        if (r < 0)
            return r;
        *dropped = reply->trace->dropped;
        if (!reply->trace->n_stretches)
            return writer->lacks_memory ? fail_memory(error) : 0;
        for (size_t i = 0; i < reply->trace->n_stretches; i++)
            write_event(writer, stretch_json(reply->trace->stretches[i], writer->pid));
    }
}

int command_trace(struct dial *dial, const struct options *options, struct error *error)
{
    if (!options->output_path && isatty(STDOUT_FILENO))
        return fail(error, -EINVAL, "a trace is not for a terminal; give --output FILE");
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    int r = ask_status(dial, false, false, &reply, error);
    if (r == 0 && options->output_path && !freopen(options->output_path, "we", stdout))
        r = fail_errno(error, "cannot create %s: %m", options->output_path);
    if (r == 0)
        r = record(dial, options->duration_ns, error);
    if (r != 0)
        return r;

    struct writer writer = { .pid = reply->daemon_status->pid };
    uint64_t dropped = 0;
    write_names(&writer, reply->daemon_status);
    r = write_stretches(dial, &writer, &dropped, error);
    printf("\n], \"displayTimeUnit\": \"ns\", \"dropped\": %" PRIu64 "}\n", dropped);
    if (dropped)
        fprintf(stderr, "wsctl: no room for the last %" PRIu64 " events; try fewer --seconds\n",
                dropped);
    return r;
}
