/*
 * Clients run jobs with known answers while they are killed and stopped, callbacks crash, and the
 * daemon is killed and restarted. Some run their jobs on borrowed seats. Short-lived clients come
 * in between, whose modules have their own libraries, thread-local data, keys and threads.
 * $WSD_CHAOS_SECONDS says for how long, and then the counts are printed. $WSD_CHAOS_SEED chooses
 * the jobs and the blows, though not how they meet.
 */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "tests/support/raw.h"
#include "tests/support/trials.h"
#include "tests/support/visit.h"

#define CLIENTS 5
#define THREADS 2
#define HANG_NS (60 * SECOND)

/* Shared with the clients. */
static struct ledger {
    _Atomic bool has_faulted_jobs, is_over;
    _Atomic uint64_t kills;        /* Of the daemon, doubled; odd while it is down. */
    _Atomic uint64_t replacements; /* The same, with the restarts. */
    _Atomic uint64_t right, right_locally, reset, faulted, visits;
    _Atomic uint64_t last_answer_ns[CLIENTS][THREADS];
    struct error complaints[CLIENTS];
} * ledger;

struct player {
    size_t client, thread;
    ws_client *handle;
    uint64_t seed;
};

/* Only a kill may fail a job. One that began just after it may yet meet the dying socket. */
static bool is_excused(int status, uint64_t kills_before)
{
    return status == -ECONNRESET && (kills_before % 2 || ledger->kills != kills_before);
}

static void complain(size_t client, int status)
{
    error_format(&ledger->complaints[client], "status %d: %s", status, ws_last_error());
    _exit(1);
}

/* A sanitizer has locks of its own, which a thread that is stopped might hold. */
static int leave_any_thread(uint64_t *seed)
{
    if (test_has_sanitizer())
        return visit_and_leave("socket", LEFTOVER_JOINED_LATE);
    const enum leftover kind = (enum leftover)test_random(seed, LEFTOVER_HARMLESS_COUNT);
    /* That thread never frees the blocks that it holds, which would hide a leak of the daemon's. */
    if (!ledger->has_faulted_jobs)
        return visit_and_leave("socket", kind == LEFTOVER_ALLOCATING ? LEFTOVER_SLEEPING : kind);
    if (test_random(seed, 20))
        return visit_and_leave("socket", kind);
    const int r = visit_and_leave("socket", LEFTOVER_CRASHING);
    return r == -ECONNRESET ? 0 : r ? r : TRIAL_WRONG;
}

/* A new client finds no daemon during a restart, and does not wait for one. */
static int pay_visit(uint64_t *seed)
{
    const uint64_t before = ledger->replacements, kind = test_random(seed, 4);
    const int r = kind == 0   ? leave_any_thread(seed)
                  : kind == 1 ? visit("socket", UNTIDY, "use_thread_data")
                              : visit("socket", kind == 2 ? "2/a.so" : "3/a.so", "f");
    if (r >= 0) {
        ledger->visits++;
        return r == (int)kind ? 0 : TRIAL_WRONG;
    }
    return dial_found_nobody(r) && (before % 2 || ledger->replacements != before) ? 0 : r;
}

/* Only a new daemon may reset a module's globals. `count` and `since` are from the last call. */
static int check_globals(ws_client *client, int *count, uint64_t *since)
{
    const uint64_t before = ledger->replacements;
    const int r = result_of(client, UNTIDY, "use_thread_data");
    const bool is_right = r == *count + 1 || *since % 2 || ledger->replacements != *since;
    if (r < 0)
        return r;
    *count = r;
    *since = before;
    return is_right ? 0 : TRIAL_WRONG;
}

static void *play(void *argument)
{
    const struct player *player = argument;
    struct trials trials;
    int count = 0;
    uint64_t since = 1;
    /* Its state keeps the daemon from renewing itself, so only some of the clients have any. */
    const bool keeps_state = player->client == 1 && player->thread == 0 && player->seed % 2;
    for (bool is_ready = false; !ledger->is_over;) {
        const uint64_t kills = ledger->kills;
        const bool faulted =
            is_ready && ledger->has_faulted_jobs && test_random(&trials.seed, 100) == 0;
        const uint64_t turn = is_ready ? test_random(&trials.seed, 50) : 0;
        const int r = !is_ready   ? trials_init(&trials, player->handle, player->seed)
                      : faulted   ? trials_run_wreck(&trials)
                      : turn == 1 ? pay_visit(&trials.seed)
                      : turn == 2 && keeps_state ? check_globals(player->handle, &count, &since)
                                                 : trials_run_one(&trials);
        if (r != 0 && !is_excused(r, kills))
            complain(player->client, r);
        if (is_ready)
            ++*(r ? &ledger->reset : faulted ? &ledger->faulted : &ledger->right);
        is_ready |= r == 0;
        ledger->last_answer_ns[player->client][player->thread] = now_ns();
    }
    return NULL;
}

/* Nothing excuses the failure of a local job. */
static void *borrow(void *argument)
{
    const struct player *player = argument;
    struct trials trials;
    int r = trials_init_local(&trials, player->handle, player->seed);
    while (r == 0 && !ledger->is_over) {
        r = trials_run_one(&trials);
        ledger->right_locally++;
        ledger->last_answer_ns[player->client][player->thread] = now_ns();
    }
    if (r != 0)
        complain(player->client, r);
    return NULL;
}

/* The last client only borrows, and the one before it has a thread of each kind. */
static bool is_borrower(size_t client, size_t thread)
{
    return client + thread >= CLIENTS - 1;
}

/* Each is a child that carries on with the test's own handle. */
static pid_t start_client(ws_client *handle, size_t index, uint64_t *seed)
{
    struct player players[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        players[i] = (struct player){ index, i, handle, test_random(seed, UINT32_MAX) };
        ledger->last_answer_ns[index][i] = now_ns();
    }
    const pid_t pid = process_fork();
    if (pid != 0)
        return pid;

    const unsigned files = count_open_files(getpid());
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, is_borrower(index, i) ? borrow : play, &players[i]))
            complain(index, -EAGAIN);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ws_disconnect(handle);
    if (count_open_files(getpid()) != files)
        complain(index, -EMFILE);
    _exit(0);
}

struct storm {
    uint64_t seed;
    struct daemon daemon;
    ws_client *handle;
    pid_t clients[CLIENTS];
    uint64_t client_kills, client_stops, restarts, renewals;
};

static void start_daemon(struct storm *storm)
{
    if (storm->daemon.log)
        storm->renewals += count_occurrences(file_read(storm->daemon.log), "renewing");
    storm->daemon =
        daemon_start(.workers = 1 + (unsigned)test_random(&storm->seed, 4),
                     .arguments =
                         ledger->has_faulted_jobs || !storm->handle ? "--grace-ms 300" : "");
}

static void check_clients(void)
{
    for (size_t i = 0; i < CLIENTS; i++) {
        if (ledger->complaints[i].text[0])
            test_fail(__FILE__, __LINE__, "a client had %s", ledger->complaints[i].text);
        for (size_t j = 0; j < THREADS; j++)
            CHECK(ledger->last_answer_ns[i][j] + HANG_NS > now_ns());
    }
}

static void strike_client(struct storm *storm)
{
    const size_t index = test_random(&storm->seed, CLIENTS);
    const pid_t pid = storm->clients[index];
    /* The first is never killed, so that it lives through everything and a hang in it shows. */
    if (index == 0 || test_random(&storm->seed, 2)) {
        kill(pid, SIGSTOP);
        usleep((useconds_t)test_random(&storm->seed, 50000));
        kill(pid, SIGCONT);
        storm->client_stops++;
        return;
    }
    kill(pid, SIGKILL);
    const int status = process_wait(pid);
    check_clients();
    CHECK_EQ(status, 128 + SIGKILL);
    storm->clients[index] = start_client(storm->handle, index, &storm->seed);
    storm->client_kills++;
}

static void strike_daemon(struct storm *storm)
{
    const bool is_polite = test_random(&storm->seed, 2);
    ledger->kills += !is_polite;
    ledger->replacements++;
    (is_polite ? daemon_stop : daemon_kill)(&storm->daemon);
    start_daemon(storm);
    ledger->replacements++;
    ledger->kills += !is_polite;
    storm->restarts += is_polite;
}

static void rage(struct storm *storm, uint64_t ns, bool strikes_daemon)
{
    ledger->has_faulted_jobs = strikes_daemon;
    for (const uint64_t end = now_ns() + ns; now_ns() < end; check_clients()) {
        usleep((useconds_t)test_random(&storm->seed, 100000));
        (strikes_daemon && test_random(&storm->seed, 5) == 0 ? strike_daemon
                                                             : strike_client)(storm);
    }
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

/* The libraries have one name, and each has a `step` that the C library has too. */
static void compile_modules(void)
{
    for (int value = 2; value <= 3; value++) {
        const char *library = test_format("%d/libk.so", value);
        compile_c(library, "-Wl,-soname,libk.so",
                  test_format("int step(void) { return %d; }", value));
        compile_c(test_format("%d/a.so", value), test_format("%s -Wl,-rpath,'$ORIGIN'", library),
                  "int step(void);" RESULT_IS("step()"));
    }
}

static void print_counts(const struct storm *storm, uint64_t resident, uint64_t resident_after)
{
    printf("right answers %" PRIu64 " and %" PRIu64 " local ones, -ECONNRESET %" PRIu64
           ", contained faults %" PRIu64 ", short-lived clients %" PRIu64
           "; clients killed %" PRIu64 ", stopped %" PRIu64 "; daemon killed %" PRIu64
           ", restarted %" PRIu64 ", renewed %" PRIu64 "; resident KiB %" PRIu64 " to %" PRIu64
           "\n",
           ledger->right, ledger->right_locally, ledger->reset, ledger->faulted, ledger->visits,
           storm->client_kills, storm->client_stops, ledger->kills / 2, storm->restarts,
           storm->renewals, resident >> 10, resident_after >> 10);
}

TEST(every_job_gives_the_right_answer_or_an_explicit_error)
{
    const uint64_t seconds = setting("WSD_CHAOS_SECONDS", 8);
    alarm((unsigned)seconds + 300);
    test_setenv("WSD_REATTACH_MS", "60000");
    /* malloc() would otherwise keep megabytes for each thread, which would look like a leak. */
    test_setenv("MALLOC_TRIM_THRESHOLD_", "131072");
    compile_modules();
    ledger = process_share(sizeof *ledger);
    struct storm storm = { .seed = setting("WSD_CHAOS_SEED", 1) };
    start_daemon(&storm);
    const unsigned mappings = count_shared_mappings(storm.daemon.pid);
    const unsigned files = raw_count_daemon_files(&storm.daemon);
    CHECK_EQ(ws_connect(storm.daemon.socket, &storm.handle), 0);
    for (size_t i = 0; i < CLIENTS; i++)
        storm.clients[i] = start_client(storm.handle, i, &storm.seed);
    rage(&storm, seconds * SECOND * 3 / 4, true);

    /* A restart would hide a leak, so one daemon lives through the last quarter. */
    rage(&storm, SECOND / 2, false);
    ledger->replacements++;
    daemon_stop(&storm.daemon);
    start_daemon(&storm);
    ledger->replacements++;
    rage(&storm, seconds * SECOND / 16, false);
    const uint64_t resident = count_resident_bytes(storm.daemon.pid);
    rage(&storm, seconds * SECOND * 3 / 16, false);

    ledger->is_over = true;
    for (size_t i = 0; i < CLIENTS; i++) {
        const int status = process_wait(storm.clients[i]);
        check_clients();
        CHECK_EQ(status, 0);
    }
    ws_disconnect(storm.handle);
    raw_greet(storm.daemon.socket, 0);
    CHECK_SOON(count_open_files(storm.daemon.pid) == files &&
               count_shared_mappings(storm.daemon.pid) == mappings);
    CHECK_SOON(test_has_sanitizer() ||
               count_resident_bytes(storm.daemon.pid) < resident + (4 << 20));
    const uint64_t resident_after = count_resident_bytes(storm.daemon.pid);
    CHECK(ledger->right > 0 && ledger->right_locally > 0 && ledger->visits > 0 &&
          storm.client_kills > 0 && ledger->kills + storm.restarts > 0);
    daemon_stop(&storm.daemon);

    if (getenv("WSD_CHAOS_SECONDS"))
        print_counts(&storm, resident, resident_after);
}
