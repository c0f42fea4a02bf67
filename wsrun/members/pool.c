#include "wsrun/members/pool.h"

#include <stdio.h>

#include "libclient/connect/connect.h"
#include "libclient/handle/borrowing.h"
#include "proto/wire/paths.h"
#include "wsrun/base/report.h"
#include "wsrun/members/credentials.h"
#include "wsrun/members/niceness.h"
#include "wsrun/members/seats.h"
#include "wsrun/members/watchdog.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the sanitizers' names. */
__attribute__((weak, visibility("default"))) void __sanitizer_set_report_path(const char *path);
__attribute__((weak, visibility("default"))) void __lsan_do_leak_check(void);
/* NOLINTEND(bugprone-reserved-identifier) */

static _Atomic(struct member_pool *) the_pool;
static _Atomic bool has_main_exited;
static pthread_key_t main_key;

static void wake_watchdog(struct ticker *ticker)
{
    watchdog_wake(CONTAINER_OF(ticker, struct member_pool, ticker));
}

struct member_pool *pool_get(void)
{
    struct member_pool *pool = atomic_load(&the_pool), *other = NULL;
    if (pool)
        return pool;
    pool = memset(need_memory(aligned_alloc(CACHE_LINE, sizeof *pool)), 0, sizeof *pool);
    list_init(&pool->groups);
    list_init(&pool->unused_groups);
    list_init(&pool->unused_members);
    pool->ticker.wake_reader = wake_watchdog;
    if (atomic_compare_exchange_strong(&the_pool, &other, pool))
        return pool;
    free(pool);
    return other;
}

static bool is_traced(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    int tracer = 0;
    while (status && fgets(line, sizeof line, status) && sscanf(line, "TracerPid: %d", &tracer) < 1)
        continue;
    if (status)
        fclose(status);
    return tracer;
}

static const char *find_obstacle(void)
{
    const char *choice = paths_getenv("WSD_MEMBERS"), *preloaded = paths_getenv("LD_PRELOAD");
    if (choice && strcmp(choice, "threads") == 0)
        return "WSD_MEMBERS asks for that";
    if (choice && strcmp(choice, "fibers") != 0)
        report_fatal("WSD_MEMBERS is '%s'; it may be fibers, threads, or unset", choice);
    if (__sanitizer_set_report_path || __lsan_do_leak_check)
        return "it has a sanitizer";
    if (preloaded && strstr(preloaded, "/vgpreload_"))
        return "it runs under valgrind";
    return !choice && is_traced() ? "it runs under a debugger" : context_obstacle();
}

static void connect_to_daemon(struct member_pool *pool)
{
    struct error error;
    if (client_new_detached(NULL, &pool->client, &error) < 0)
        report_fatal("%s", error.text);
    pool->rank = (enum rank)rank_of(pool->client->wishes.priority);
    if (pool->client->is_inline || borrowing_get(pool->client, &pool->borrower, &error) < 0) {
        report_verbose("it borrows no seats: %s",
                       pool->client->is_inline ? "WSD_MODE is inline" : error.text);
        return;
    }
    struct loans *loans = &pool->borrower->loans;
    atomic_store_explicit(&pool->borrower->last_rank, pool->rank, memory_order_relaxed);
    HOLD_LOCK(&loans->lock);
    const struct seat_map *map = loans->map;
    seats_update_sharing(pool, map, now_ns());
    atomic_store_explicit(&pool->limit, map->limit, memory_order_relaxed);
    report_verbose(map->session ? "its teams run on the pool, on up to %u seats"
                                : "no daemon lends it seats yet, so it uses %u of its own",
                   map->limit);
}

void pool_start(struct member_pool *pool)
{
    if (atomic_load(&pool->is_started))
        return;
    HOLD_LOCK(&pool->start_lock);
    if (atomic_load(&pool->is_started))
        return;
    if ((pool->obstacle = find_obstacle()))
        report_verbose("its members are plain threads, since %s", pool->obstacle);
    connect_to_daemon(pool);
    atomic_store(&pool->ticker.is_running, true);
    const int r = borrower_start_thread(&pool->watchdog, "wsd-watchdog", watchdog_main, pool);
    if (r < 0)
        report_fatal("cannot start a thread: %s", strerror(-r));
    niceness_apply();
    if (!pool->obstacle)
        credentials_protect();
    atomic_store(&pool->is_started, true);
}

bool pool_has_region(void)
{
    struct member_pool *pool = pool_get();
    HOLD_LOCK(&pool->lock);
    list_for_each(struct member_group, group, &pool->groups, link)
        if (atomic_load(&group->region))
            return true;
    return false;
}

/* Takes the pool away from the process, if no group uses it. A later thread gets a new one. */
static bool retire(struct member_pool *pool)
{
    HOLD_LOCK(&pool->lock);
    return !pool->group_count && atomic_load(&pool->is_started) &&
           !atomic_exchange(&pool->is_stopping, true) && atomic_exchange(&the_pool, NULL);
}

void pool_stop_if_orphaned(void)
{
    struct member_pool *pool = atomic_load(&the_pool);
    if (!pool || !atomic_load(&has_main_exited) || !retire(pool))
        return;
    watchdog_wake(pool);
    pthread_join(pool->watchdog, NULL);
    ws_disconnect(pool->client);
}

static void note_main_exit(void *unused)
{
    (void)unused;
    atomic_store(&has_main_exited, true);
    pool_stop_if_orphaned();
}

void pool_forget(void)
{
    atomic_store(&the_pool, NULL);
    atomic_store(&has_main_exited, false);
    watchdog_forget();
    pthread_setspecific(main_key, &main_key);
}

__attribute__((constructor)) static void watch_main_thread(void)
{
    if (pthread_key_create(&main_key, note_main_exit) == 0 && gettid() == getpid())
        pthread_setspecific(main_key, &main_key);
}
