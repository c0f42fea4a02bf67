/* wsctl top: what has changed between two statuses, for each worker and each client. */

#include "wsctl/ask.h"
#include "wsctl/commands.h"
#include "wsctl/controls.h"
#include "wsctl/screen.h"

#define FIRST_INTERVAL_NS (200 * MILLISECOND)
#define LEAST_CELL_WIDTH  20
#define LONGEST_BAR       20

/* A client's use of the pool and of its own threads, in CPUs, and its jobs per second. */
struct client_rates {
    const Wsd__ClientStatus *client;
    double pool, caller, jobs;
};

struct frame {
    const Wsd__Status *before, *now;
    struct client_rates *clients; /* The busiest first. */
};

static double rate(const struct frame *frame, uint64_t before, uint64_t now)
{
    return (double)(now - MIN(before, now)) /
           seconds(MAX(frame->now->uptime_ns - frame->before->uptime_ns, 1));
}

static double busy_part(const struct frame *frame, size_t worker)
{
    if (worker >= frame->before->n_workers)
        return 0;
    const double ns =
        rate(frame, frame->before->workers[worker]->cpu_ns, frame->now->workers[worker]->cpu_ns);
    return MIN(ns / SECOND, 1);
}

static int compare_rates(const void *left, const void *right)
{
    const struct client_rates *a = left, *b = right;
    if (a->pool + a->caller != b->pool + b->caller)
        return a->pool + a->caller > b->pool + b->caller ? -1 : 1;
    return a->client->id < b->client->id ? -1 : 1;
}

static void rank_clients(const struct frame *frame)
{
    for (size_t i = 0; i < frame->now->n_clients; i++) {
        const Wsd__ClientStatus *now = frame->now->clients[i];
        const Wsd__ClientStatus *before = find_client(frame->before, now->id);
        /* A loop that the caller shares with the pool counts in both. */
        const double pool_jobs = rate(frame, before->jobs_done, now->jobs_done);
        const double caller_jobs = rate(frame, before->caller_jobs, now->caller_jobs);
        frame->clients[i] = (struct client_rates){
            now,
            rate(frame, before->cpu_ns, now->cpu_ns) / SECOND,
            rate(frame, before->caller_cpu_ns, now->caller_cpu_ns) / SECOND,
            MAX(pool_jobs, caller_jobs),
        };
    }
    qsort(frame->clients, frame->now->n_clients, sizeof *frame->clients, compare_rates);
}

static void draw_worker(const struct screen *screen, const struct frame *frame, size_t index,
                        int width)
{
    const Wsd__WorkerStatus *worker = frame->now->workers[index];
    const double busy = busy_part(frame, index);
    const int bar = MIN(LONGEST_BAR, width / 4);
    screen_put(screen, STYLE_PLAIN, 8, "%s%-3zu [", worker->has_cpu ? "cpu" : "  #",
               worker->has_cpu ? worker->cpu : index);
    screen_put(screen, STYLE_BAR, bar, "%.*s", (int)(busy * bar + 0.5), "||||||||||||||||||||");
    screen_put(screen, STYLE_PLAIN, 7, "] %3.0f%%", 100 * busy);
    const int rest = width - bar - 16;
    if (rest > 0 && worker->callback)
        screen_put(screen, STYLE_PLAIN, rest, "%s: %s",
                   PRINTABLE(find_client(frame->now, worker->client)->name),
                   PRINTABLE(worker->callback));
    else if (rest > 0)
        screen_put(screen, STYLE_PLAIN, rest, "%s", PRINTABLE(worker->state));
    screen_put(screen, STYLE_PLAIN, 0, " ");
}

/*
 * Draws one digit for each worker, the tenths of its time that it was busy. It is used when there
 * is no room for bars. Returns how many rows it drew.
 */
static int draw_digits(const struct screen *screen, const struct frame *frame, size_t most_rows)
{
    const size_t count = frame->now->n_workers;
    const size_t per_row = 8 * (size_t)MAX((screen->columns - 7) / 9, 1);
    size_t row = 0;
    for (; row < most_rows && row * per_row < count; row++) {
        screen_put(screen, STYLE_PLAIN, 6, "%4zu:", row * per_row);
        for (size_t i = row * per_row; i < MIN((row + 1) * per_row, count); i++) {
            const int tenths = (int)(10 * busy_part(frame, i) + 0.5);
            screen_put(screen, tenths ? STYLE_BAR : STYLE_PLAIN, i % 8 == 7 ? 2 : 1, "%c",
                       ".123456789|"[tenths]);
        }
        screen_end_line(screen);
    }
    return (int)row;
}

/* Draws the workers, in enough columns to fit half the screen. Returns how many rows it drew. */
static int draw_workers(const struct screen *screen, const struct frame *frame)
{
    const size_t count = frame->now->n_workers, most_rows = (size_t)MAX(screen->rows / 2, 1);
    const size_t most_columns = (size_t)MAX((screen->columns - 1) / LEAST_CELL_WIDTH, 1);
    const size_t columns = MAX(MIN(divide_up(count, most_rows), most_columns), 1);
    const size_t rows = divide_up(count, columns);
    if (rows > most_rows)
        return draw_digits(screen, frame, most_rows);
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = row; i < count; i += rows)
            draw_worker(screen, frame, i, (screen->columns - 1) / (int)columns);
        screen_end_line(screen);
    }
    return (int)rows;
}

/* Draws the users that have controls, if there are any. Returns how many rows it drew. */
static int draw_users(const struct screen *screen, const Wsd__Status *status, int most_rows)
{
    int rows = 0;
    for (size_t i = 0; i < status->n_users && MAX(rows, 2) < most_rows; i++) {
        if (!user_has_controls(status->users[i]))
            continue;
        if (!rows) {
            screen_end_line(screen);
            screen_put(screen, STYLE_HEADING, screen->terminal ? screen->columns : 0, USER_HEADING);
            screen_end_line(screen);
            rows = 2;
        }
        screen_put(screen, STYLE_PLAIN, 0, "%s", USER_LINE(status->users[i]));
        screen_end_line(screen);
        rows++;
    }
    return rows;
}

static void draw(struct screen *screen, const struct frame *frame)
{
    const Wsd__Status *status = frame->now;
    double busy = 0;
    for (size_t i = 0; i < status->n_workers; i++)
        busy += busy_part(frame, i) / (double)status->n_workers;
    const uint64_t up = status->uptime_ns / SECOND;
    screen_begin_frame(screen);
    screen_put(screen, STYLE_PLAIN, 0,
               "%s, up %" PRIu64 ":%02u:%02u; %.0f%% busy; workers: %zu; clients: %zu%s",
               PRINTABLE(status->software), up / 3600, (unsigned)(up / 60 % 60),
               (unsigned)(up % 60), 100 * busy, status->n_workers, status->n_clients,
               screen->terminal ? "; q quits" : "");
    screen_end_line(screen);
    screen_end_line(screen);
    int rows_left = screen->rows - 4 - draw_workers(screen, frame);
    rows_left -= draw_users(screen, status, rows_left / 3);
    screen_end_line(screen);
    screen_put(screen, STYLE_HEADING, screen->terminal ? screen->columns : 0,
               "    PID    UID   POOL%% CALLER%%    JOBS/S  ACTIVE    MAPPED  " CONTROLS_HEADING
               "  NAME");
    screen_end_line(screen);
    for (int i = 0; i < rows_left && (size_t)i < status->n_clients; i++) {
        const struct client_rates *rates = &frame->clients[i];
        const Wsd__ClientStatus *client = rates->client;
        screen_put(screen, STYLE_PLAIN, 0,
                   "%7u %6u %7.1f %7.1f %9.0f %7" PRIu64 " %8" PRIu64 "M  %s  %s", client->pid,
                   client->uid, 100 * rates->pool, 100 * rates->caller, rates->jobs,
                   client->jobs_active, divide_up(client->mapped_bytes, 1 << 20),
                   CLIENT_CONTROLS(client), PRINTABLE(client->name));
        screen_end_line(screen);
    }
    screen_end_frame(screen);
}

/* clang-format off */
static json_t *frame_json(const struct frame *frame)
{
    json_t *root = json_pack("{sI s[] s[] s[]}", "uptime_ns", number(frame->now->uptime_ns),
                             "workers", "clients", "users");
    for (size_t i = 0; i < frame->now->n_workers; i++) {
        const Wsd__WorkerStatus *worker = frame->now->workers[i];
        append_json(&root, "workers",
                    json_pack("{so sf}",
                              "cpu", worker->has_cpu ? json_integer(worker->cpu) : json_null(),
                              "busy", busy_part(frame, i)));
    }
    for (size_t i = 0; i < frame->now->n_clients; i++) {
        const struct client_rates *rates = &frame->clients[i];
        json_t *client = json_pack("{sI sI ss sf sf sf}",
                                   "id", number(rates->client->id),
                                   "pid", number(rates->client->pid),
                                   "name", PRINTABLE(rates->client->name),
                                   "pool_cpus", rates->pool,
                                   "caller_cpus", rates->caller,
                                   "jobs_per_second", rates->jobs);
        append_json(&root, "clients", add_controls_json(client, rates->client));
    }
    for (size_t i = 0; i < frame->now->n_users; i++)
        append_json(&root, "users", user_json(frame->now->users[i]));
    return root;
}
/* clang-format on */

static int show(struct screen *screen, const Wsd__Status *before, const Wsd__Status *now, bool json,
                struct error *error)
{
    CLEANUP(freep) struct client_rates *clients = calloc(now->n_clients + 1, sizeof *clients);
    if (!clients)
        return fail_memory(error);
    const struct frame frame = { before, now, clients };
    rank_clients(&frame);
    if (json)
        return print_json(frame_json(&frame), JSON_REAL_PRECISION(6), error);
    draw(screen, &frame);
    return finish_output(error);
}

/*
 * Gets the daemon's status. If the daemon has restarted, it reconnects, and discards *before, which
 * can no longer be compared with.
 */
static int sample(struct dial *dial, const struct options *options, Wsd__Reply **before,
                  Wsd__Reply **now, struct error *error)
{
    int r = ask_status(dial, false, false, now, error);
    if (r != -ECONNRESET && r != -ESHUTDOWN)
        return r;
    wire_reply_freep(before);
    *before = NULL;
    dial_close(dial);
    r = dial_open(dial, options->socket_path, WSD__FEATURE__FEATURE_REATTACH, error);
    return r < 0 ? r : ask_status(dial, false, false, now, error);
}

int command_top(struct dial *dial, const struct options *options, struct error *error)
{
    CLEANUP(screen_close) struct screen screen;
    screen_open(&screen, !options->json && !options->count);
    CLEANUP(wire_reply_freep) Wsd__Reply *before = NULL;
    for (uint64_t frames = 0;;) {
        Wsd__Reply *now = NULL;
        int r = sample(dial, options, &before, &now, error);
        const bool is_first = !before;
        if (r == 0 && before)
            r = show(&screen, before->daemon_status, now->daemon_status, options->json, error);
        wire_reply_freep(&before);
        before = now;
        if (r < 0 || (!is_first && ++frames == options->count))
            return r;
        const bool hurries = is_first && screen.terminal;
        if (!screen_wait(&screen, now_ns() + MIN(options->interval_ns,
                                                 hurries ? FIRST_INTERVAL_NS : UINT64_MAX)))
            return 0;
    }
}
