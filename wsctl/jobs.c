/* wsctl jobs and wsctl cancel. */

#include "wsctl/ask.h"
#include "wsctl/commands.h"
#include "wsctl/output.h"

static void print_job(const Wsd__JobStatus *job, const Wsd__ClientStatus *client)
{
    char progress[64] = "-";
    if (job->total)
        snprintf(progress, sizeof progress, "%d%% of %" PRIu64,
                 (int)(100 * ((double)job->done / (double)job->total)), job->total);
    else if (job->done)
        snprintf(progress, sizeof progress, "%" PRIu64 " items", job->done);
    printf("%-12s %7u  %-8s %-8s %-8s %19s %9.3fs  %s: %s\n", JOB_ID(job->client, job->number),
           client->pid, PRINTABLE(job->kind), PRINTABLE(job->state), priority_name(job->priority),
           progress, seconds(job->cpu_ns), PRINTABLE(client->name), PRINTABLE(job->callback));
}

/* clang-format off */
static json_t *job_json(const Wsd__JobStatus *job, const Wsd__ClientStatus *client)
{
    return json_pack("{ss sI sI ss ss ss ss ss ss sI so sI}",
                     "id", JOB_ID(job->client, job->number),
                     "client", number(job->client),
                     "pid", number(client->pid),
                     "name", PRINTABLE(client->name),
                     "module", PRINTABLE(job->module),
                     "callback", PRINTABLE(job->callback),
                     "kind", PRINTABLE(job->kind),
                     "state", PRINTABLE(job->state),
                     "priority", priority_name(job->priority),
                     "done", number(job->done),
                     "total", job->has_total ? json_integer(number(job->total)) : json_null(),
                     "cpu_ns", number(job->cpu_ns));
}
/* clang-format on */

int command_jobs(struct dial *dial, const struct options *options, struct error *error)
{
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    const int r = ask_status(dial, true, false, &reply, error);
    if (r < 0)
        return r;
    const Wsd__Status *status = reply->daemon_status;
    Wsd__JobStatus *const *jobs = status->jobs;
    if (options->json) {
        json_t *root = json_pack("{s[] sb}", "jobs", "truncated", status->truncated);
        for (size_t i = 0; i < status->n_jobs; i++)
            append_json(&root, "jobs", job_json(jobs[i], find_client(status, jobs[i]->client)));
        return print_json(root, JSON_INDENT(2), error);
    }
    puts(status->n_jobs ? "JOB              PID  KIND     STATE    PRIORITY            PROGRESS  "
                          "     TIME  CLIENT: CALLBACK"
                        : "No jobs.");
    for (size_t i = 0; i < status->n_jobs; i++)
        print_job(jobs[i], find_client(status, jobs[i]->client));
    if (status->truncated)
        printf("Only the first %zu are shown.\n", status->n_jobs);
    return 0;
}

bool parse_job(const char *word, uint64_t *client, uint64_t *number)
{
    const char *rest = text_read_number(word, client);
    rest = rest && *rest == '.' ? text_read_number(rest + 1, number) : NULL;
    return rest && !*rest && *client && *number;
}

/*
 * Sends one CancelJobs, and adds the jobs cancelled to *count. Fails with -ESRCH if none matched.
 */
static int cancel(struct dial *dial, Wsd__CancelJobs *jobs, uint64_t *count, struct error *error)
{
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    const int r = ask(dial, REQUEST(CANCEL_JOBS, cancel_jobs, jobs), WSD__REPLY__BODY_CANCELLED,
                      &reply, error);
    if (r < 0)
        return r;
    *count += reply->cancelled->count;
    if (reply->cancelled->count)
        return 0;
    if (jobs->pid)
        return fail(error, -ESRCH, "process %u has no job that this user may see", jobs->pid);
    return fail(error, -ESRCH, "job %s has ended, or is another user's; `wsctl jobs` lists them",
                JOB_ID(jobs->client, jobs->number));
}

/* A job that has already ended does not keep the others from being cancelled. */
int command_cancel(struct dial *dial, const struct options *options, struct error *error)
{
    Wsd__CancelJobs jobs = WSD__CANCEL_JOBS__INIT;
    WIRE_SET(&jobs, pid, (uint32_t)options->pid);
    uint64_t count = 0;
    int r = options->pid ? cancel(dial, &jobs, &count, error) : 0;
    jobs.pid = 0;
    for (char **word = options->words; *word && (r == 0 || r == -ESRCH); word++) {
        jobs.has_client = jobs.has_number = parse_job(*word, &jobs.client, &jobs.number);
        const int own = cancel(dial, &jobs, &count, error);
        r = own < 0 ? own : r;
    }
    const int printed =
        options->json ? print_json(json_pack("{sI}", "cancelled", number(count)), 0, error) : 0;
    if (!options->json && count)
        printf("Cancelled %" PRIu64 " job%s.\n", count, count == 1 ? "" : "s");
    return r < 0 ? r : printed;
}
