#include "wsrun/openmp/teams/settings.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "common/sched/scheduler.h"
#include "proto/wire/paths.h"
#include "wsrun/base/report.h"

static struct omp_settings settings, first_settings;

static const char *const schedules[] = { "", "static", "dynamic", "guided", "auto" };
static const char *const allocators[] = {
    "",
    "omp_default_mem_alloc",
    "omp_large_cap_mem_alloc",
    "omp_const_mem_alloc",
    "omp_high_bw_mem_alloc",
    "omp_low_lat_mem_alloc",
    "omp_cgroup_mem_alloc",
    "omp_pteam_mem_alloc",
    "omp_thread_mem_alloc",
};

/* Each take_*() function moves *text past what it recognizes, and past the spaces around that. */

static bool take_word(const char **text, const char *word)
{
    const char *start = *text + strspn(*text, " \t\r\n"), *end = start + strlen(word);
    if (!*word || strncasecmp(start, word, strlen(word)) != 0 ||
        (isalpha((unsigned char)*word) && (isalnum((unsigned char)*end) || *end == '_')))
        return false;
    *text = end + strspn(end, " \t\r\n");
    return true;
}

/* Returns the word's index, or -1. */
static int take_choice(const char **text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (take_word(text, words[i]))
            return (int)i;
    return -1;
}
#define TAKE_CHOICE(text, words) take_choice(text, words, COUNT_OF(words))

static bool take_number(const char **text, uint64_t least, uint64_t most, uint64_t *out)
{
    take_word(text, "+");
    const char *end = text_read_number(*text + strspn(*text, " \t\r\n"), out);
    if (end)
        *text = end + strspn(end, " \t\r\n");
    return end && *out >= least && *out <= most;
}

static void reject(const char *name, const char *expected)
{
    report_warning("%s is '%s', which is ignored; it should be %s", name, paths_getenv(name),
                   expected);
}

static int read_number(const char *name, int least, int otherwise)
{
    const char *text = paths_getenv(name);
    uint64_t value;
    if (text && take_number(&text, (uint64_t)least, UINT64_MAX, &value) && !*text)
        return (int)MIN(value, INT_MAX);
    if (text)
        reject(name, least ? "a whole number above 0" : "a whole number");
    return otherwise;
}

/* Returns 0 for `no`, 1 for `yes`, and -1 if the variable says neither. */
static int read_either(const char *name, const char *no, const char *yes)
{
    const char *text = paths_getenv(name), *const words[] = { no, yes };
    const int choice = text ? TAKE_CHOICE(&text, words) : -1;
    if (!text || (choice >= 0 && !*text))
        return choice;
    char expected[64];
    snprintf(expected, sizeof expected, "%s or %s", yes, no);
    reject(name, expected);
    return -1;
}

static void read_num_threads(void)
{
    const char *text = paths_getenv("OMP_NUM_THREADS");
    uint64_t count;
    for (size_t level = 0; text && take_number(&text, 1, INT_MAX, &count); level++) {
        if (level < COUNT_OF(settings.num_threads))
            settings.num_threads[level] = (uint32_t)count;
        if (!*text)
            return;
        if (!take_word(&text, ","))
            break;
    }
    memset(settings.num_threads, 0, sizeof settings.num_threads);
    if (text)
        reject("OMP_NUM_THREADS", "whole numbers above 0, with commas between them");
}

static void read_schedule(void)
{
    static const char *const modifiers[] = { "nonmonotonic", "monotonic" };
    const char *text = paths_getenv("OMP_SCHEDULE");
    if (!text)
        return;
    const int modifier = TAKE_CHOICE(&text, modifiers);
    const int kind = modifier < 0 || take_word(&text, ":") ? TAKE_CHOICE(&text, schedules) : -1;
    uint64_t chunk = 0;
    if (kind < 0 || (take_word(&text, ",") && !take_number(&text, 0, INT_MAX, &chunk)) || *text) {
        reject("OMP_SCHEDULE", "static, dynamic, guided or auto, perhaps with a comma and a size");
        return;
    }
    const bool is_monotonic = modifier < 0 ? kind == SCHEDULE_STATIC : modifier;
    settings.controls.schedule = (uint32_t)kind | (is_monotonic ? SCHEDULE_MONOTONIC : 0);
    settings.controls.chunk = (int32_t)MAX(chunk, (uint64_t)(kind != SCHEDULE_STATIC));
}

static bool read_stack_size(const char *name)
{
    static const char *const units[] = { "b", "k", "m", "g" };
    const char *text = paths_getenv(name);
    uint64_t size;
    if (text && take_number(&text, 1, UINT64_MAX, &size)) {
        const int unit = *text ? TAKE_CHOICE(&text, units) : 1;
        if (unit >= 0 && !*text && size <= (SIZE_MAX / 2) >> 10 * unit) {
            settings.stack_size = (size_t)size << 10 * unit;
            return true;
        }
    }
    if (text)
        reject(name, "a whole number, perhaps with B, K, M or G");
    return false;
}

/* The indices of the words are their values in omp.h. */
static bool take_trait(const char **text, struct allocator_trait *trait)
{
    static const char *const keys[] = { "",       "sync_hint", "alignment",
                                        "access", "pool_size", "fallback",
                                        "",       "pinned",    "partition" };
    static const char *const values[] = {
        "false", "true",        "",        "contended", "uncontended",    "serialized", "private",
        "all",   "thread",      "pteam",   "cgroup",    "default_mem_fb", "null_fb",    "abort_fb",
        "",      "environment", "nearest", "blocked",   "interleaved",
    };
    if ((trait->key = TAKE_CHOICE(text, keys)) < 0 || !take_word(text, "="))
        return false;
    const int word = TAKE_CHOICE(text, values);
    uint64_t value = (uint64_t)word;
    const bool is_valid = word >= 0 || take_number(text, 1, SIZE_MAX, &value);
    trait->value = (uintptr_t)value;
    return is_valid;
}

static void read_allocator(void)
{
    static const char *const spaces[] = { "omp_default_mem_space", "omp_large_cap_mem_space",
                                          "omp_const_mem_space", "omp_high_bw_mem_space",
                                          "omp_low_lat_mem_space" };
    const char *text = paths_getenv("OMP_ALLOCATOR");
    settings.allocator = 1;
    if (!text)
        return;
    const int named = TAKE_CHOICE(&text, allocators);
    const int space = named < 0 ? TAKE_CHOICE(&text, spaces) : -1;
    bool is_valid = named >= 0 || space >= 0;
    int count = 0;
    while (is_valid && space >= 0 && take_word(&text, count ? "," : ":"))
        is_valid =
            count < (int)COUNT_OF(settings.traits) && take_trait(&text, &settings.traits[count++]);
    if (!is_valid || *text) {
        reject("OMP_ALLOCATOR", "a predefined allocator, or a memory space with traits");
        return;
    }
    settings.allocator = (uintptr_t)(named >= 0 ? named : space + 1);
    settings.trait_count = count;
}

static void read_nesting(void)
{
    const char *bindings = paths_getenv("OMP_PROC_BIND");
    const int nested = read_either("OMP_NESTED", "false", "true");
    const bool is_listed = settings.num_threads[1] || (bindings && strchr(bindings, ','));
    const int usual = (nested < 0 ? is_listed : nested) ? MAX_ACTIVE_LEVELS : 1;
    const int levels = read_number("OMP_MAX_ACTIVE_LEVELS", 0, usual);
    settings.controls.max_active_levels = (uint16_t)MIN(levels, MAX_ACTIVE_LEVELS);
}

static void display(const struct omp_settings *shown)
{
    const struct controls *controls = &shown->controls;
    flockfile(stderr);
    fprintf(stderr, "\nOPENMP DISPLAY ENVIRONMENT BEGIN\n  _OPENMP = '201511'\n");
    fprintf(stderr, "  OMP_DYNAMIC = '%s'\n", controls->is_dynamic ? "TRUE" : "FALSE");
    fprintf(stderr, "  OMP_NESTED = '%s'\n", controls->max_active_levels > 1 ? "TRUE" : "FALSE");
    fprintf(stderr, "  OMP_NUM_THREADS = '%u", controls->num_threads);
    for (size_t level = 1; level < MAX_ACTIVE_LEVELS && shown->num_threads[level]; level++)
        fprintf(stderr, ",%u", shown->num_threads[level]);
    fprintf(stderr, "'\n  OMP_SCHEDULE = '%s%s", controls->schedule >> 31 ? "monotonic:" : "",
            schedules[controls->schedule & ~SCHEDULE_MONOTONIC]);
    if (controls->chunk)
        fprintf(stderr, ",%d", controls->chunk);
    fprintf(stderr, "'\n  OMP_PROC_BIND = 'FALSE'\n  OMP_PLACES = ''\n");
    fprintf(stderr, "  OMP_STACKSIZE = '%zu'\n", shown->stack_size);
    fprintf(stderr, "  OMP_WAIT_POLICY = 'PASSIVE'\n");
    fprintf(stderr, "  OMP_THREAD_LIMIT = '%u'\n", controls->thread_limit);
    fprintf(stderr, "  OMP_MAX_ACTIVE_LEVELS = '%u'\n", controls->max_active_levels);
    fprintf(stderr, "  OMP_NUM_TEAMS = '%d'\n", shown->num_teams);
    fprintf(stderr, "  OMP_TEAMS_THREAD_LIMIT = '%d'\n", shown->teams_thread_limit);
    fprintf(stderr, "  OMP_CANCELLATION = '%s'\n", shown->allows_cancellation ? "TRUE" : "FALSE");
    fprintf(stderr, "  OMP_DEFAULT_DEVICE = '%d'\n", controls->default_device);
    fprintf(stderr, "  OMP_MAX_TASK_PRIORITY = '%d'\n", shown->max_task_priority);
    fprintf(stderr, "  OMP_DISPLAY_AFFINITY = '%s'\n", shown->displays_affinity ? "TRUE" : "FALSE");
    char format[256];
    fprintf(stderr, "  OMP_AFFINITY_FORMAT = '%s'\n",
            text_printable(format, sizeof format, shown->affinity_format));
    fprintf(stderr, "  OMP_ALLOCATOR = '%s'\n", allocators[shown->allocator]);
    fprintf(stderr, "OPENMP DISPLAY ENVIRONMENT END\n");
    funlockfile(stderr);
}

static void read_environment(void)
{
    const int saved_errno = errno;
    struct controls *controls = &settings.controls;
    *controls = (struct controls){ .schedule = SCHEDULE_DYNAMIC, .chunk = 1 };
    read_num_threads();
    controls->num_threads =
        settings.num_threads[0] ? settings.num_threads[0] : (uint32_t)settings_count_cpus();
    controls->thread_limit = (uint32_t)read_number("OMP_THREAD_LIMIT", 1, NO_THREAD_LIMIT);
    controls->default_device = read_number("OMP_DEFAULT_DEVICE", 0, 0);
    controls->is_dynamic = read_either("OMP_DYNAMIC", "false", "true") > 0;
    read_schedule();
    read_nesting();
    read_allocator();
    if (!read_stack_size("OMP_STACKSIZE"))
        read_stack_size("GOMP_STACKSIZE");
    settings.max_task_priority = read_number("OMP_MAX_TASK_PRIORITY", 0, 0);
    settings.num_teams = read_number("OMP_NUM_TEAMS", 1, 0);
    settings.teams_thread_limit = read_number("OMP_TEAMS_THREAD_LIMIT", 1, 0);
    settings.allows_cancellation = read_either("OMP_CANCELLATION", "false", "true") > 0;
    settings.displays_affinity = read_either("OMP_DISPLAY_AFFINITY", "false", "true") > 0;
    const char *format = paths_getenv("OMP_AFFINITY_FORMAT");
    settings.affinity_format =
        need_memory(strdup(format ? format : "level %L thread %i affinity %A"));
    if (paths_getenv("OMP_PLACES") || paths_getenv("OMP_PROC_BIND") ||
        paths_getenv("GOMP_CPU_AFFINITY"))
        report_verbose(
            "the pool places its members, so the variables that bind threads do nothing");

    memcpy(&first_settings, &settings, sizeof settings);
    const char *shows = paths_getenv("OMP_DISPLAY_ENV");
    if (shows &&
        (take_word(&shows, "verbose") || read_either("OMP_DISPLAY_ENV", "false", "true") > 0))
        display(&first_settings);
    errno = saved_errno;
}

struct omp_settings *settings_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &settings;
}

void settings_display(void)
{
    settings_get();
    display(&first_settings);
}

/* The affinity is the main thread's, since this one may be a seat's. */
int settings_count_cpus(void)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    return sched_getaffinity(getpid(), sizeof cpus, cpus) < 0 ? 1 : CPU_COUNT_S(sizeof cpus, cpus);
}
