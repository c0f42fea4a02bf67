/* The routines that read and set the control variables, and the `error` directive. */
#include "wsrun/openmp/teams/entry.h"
#include "wsrun/openmp/teams/team.h"

static struct controls *controls(void)
{
    return &task_current()->controls;
}

static const struct team *team(void)
{
    return task_current()->self->team;
}

/* Programs call these two from any thread and very often, so they set up nothing for a thread. */
QUERY(int, omp_get_thread_num, current_task ? (int)current_task->self->number : 0);
QUERY(int, omp_get_num_threads, current_task ? (int)current_task->self->size : 1);

QUERY(int, omp_get_max_threads, (int)controls()->num_threads);
QUERY(int, omp_get_thread_limit, (int)controls()->thread_limit);
QUERY(int, omp_get_dynamic, controls()->is_dynamic);
QUERY(int, omp_get_max_active_levels, controls()->max_active_levels);
QUERY(int, omp_get_supported_active_levels, MAX_ACTIVE_LEVELS);
QUERY(int, omp_get_nested, controls()->max_active_levels > MAX(team()->active_level, 1));
QUERY(int, omp_get_default_device, controls()->default_device);
QUERY(int, omp_in_parallel, team()->active_level > 0);
QUERY(int, omp_get_level, (int)team()->level);
QUERY(int, omp_get_active_level, (int)team()->active_level);
QUERY(int, omp_in_final, task_current()->is_final);
QUERY(int, omp_in_explicit_task, task_current()->is_explicit);
QUERY(int, omp_get_num_teams, team()->initial->league_size);
QUERY(int, omp_get_team_num, team()->initial->league_number);
QUERY(int, omp_get_max_teams, atomic_load(&settings_get()->num_teams));
QUERY(int, omp_get_teams_thread_limit, atomic_load(&settings_get()->teams_thread_limit));
QUERY(int, omp_get_cancellation, settings_get()->allows_cancellation);
QUERY(int, omp_get_max_task_priority, settings_get()->max_task_priority);
QUERY(int, omp_get_num_procs, settings_count_cpus());
QUERY(double, omp_get_wtime, (double)now_ns() / SECOND);

ENTRY double omp_get_wtick(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double)tick.tv_sec + (double)tick.tv_nsec / SECOND;
}
ALIAS(omp_get_wtick_, omp_get_wtick);

ENTRY void omp_set_num_threads(int count)
{
    controls()->num_threads = (uint32_t)MAX(count, 1);
}
FORTRAN_SETTER(omp_set_num_threads);

ENTRY void omp_set_dynamic(int is_dynamic)
{
    controls()->is_dynamic = is_dynamic != 0;
}
FORTRAN_SETTER(omp_set_dynamic);

ENTRY void omp_set_max_active_levels(int levels)
{
    if (levels >= 0)
        controls()->max_active_levels = (uint16_t)MIN(levels, MAX_ACTIVE_LEVELS);
}
FORTRAN_SETTER(omp_set_max_active_levels);

ENTRY void omp_set_nested(int is_nested)
{
    omp_set_max_active_levels(is_nested ? MAX_ACTIVE_LEVELS : MIN(omp_get_max_active_levels(), 1));
}
FORTRAN_SETTER(omp_set_nested);

ENTRY void omp_set_default_device(int device)
{
    controls()->default_device = device;
}
FORTRAN_SETTER(omp_set_default_device);

ENTRY void omp_set_num_teams(int count)
{
    if (count >= 0)
        atomic_store(&settings_get()->num_teams, count);
}
FORTRAN_SETTER(omp_set_num_teams);

ENTRY void omp_set_teams_thread_limit(int limit)
{
    if (limit >= 0)
        atomic_store(&settings_get()->teams_thread_limit, limit);
}
FORTRAN_SETTER(omp_set_teams_thread_limit);

ENTRY void omp_set_schedule(uint32_t schedule, int chunk)
{
    const uint32_t kind = schedule & ~SCHEDULE_MONOTONIC;
    if (kind < SCHEDULE_STATIC || kind > SCHEDULE_AUTO)
        return;
    controls()->schedule = schedule;
    if (kind != SCHEDULE_AUTO)
        controls()->chunk = MAX(chunk, kind != SCHEDULE_STATIC);
}

ENTRY void omp_set_schedule_(const uint32_t *schedule, const int32_t *chunk)
{
    omp_set_schedule(*schedule, *chunk);
}

ENTRY void omp_set_schedule_8_(const uint32_t *schedule, const int64_t *chunk)
{
    omp_set_schedule(*schedule, NARROW(*chunk));
}

ENTRY void omp_get_schedule(uint32_t *schedule, int *chunk)
{
    *schedule = controls()->schedule;
    *chunk = controls()->chunk;
}

/* gfortran's module has no name for the monotonic bit, so Fortran is not shown it. */
ENTRY void omp_get_schedule_(uint32_t *schedule, int32_t *chunk)
{
    omp_get_schedule(schedule, chunk);
    *schedule &= ~SCHEDULE_MONOTONIC;
}

ENTRY void omp_get_schedule_8_(uint32_t *schedule, int64_t *chunk)
{
    int32_t narrow;
    omp_get_schedule_(schedule, &narrow);
    *chunk = narrow;
}

/* Returns the calling member's ancestor in the team of that level, or NULL if there is none. */
static const struct team_member *ancestor_at(int level)
{
    const struct team_member *ancestor = task_current()->self;
    while (ancestor && (int)ancestor->team->level != level)
        ancestor = ancestor->team->outer;
    return ancestor;
}

ENTRY int omp_get_ancestor_thread_num(int level)
{
    const struct team_member *ancestor = ancestor_at(level);
    return ancestor ? (int)ancestor->number : -1;
}
FORTRAN_FUNCTION(omp_get_ancestor_thread_num);

ENTRY int omp_get_team_size(int level)
{
    const struct team_member *ancestor = ancestor_at(level);
    return ancestor ? (int)ancestor->size : -1;
}
FORTRAN_FUNCTION(omp_get_team_size);

/* There is nothing more to show if the program asks for a verbose display. */
ENTRY void omp_display_env(void)
{
    settings_display();
}
ALIAS(omp_display_env_, omp_display_env);
ALIAS(omp_display_env_8_, omp_display_env);

/* The length is SIZE_MAX for a string of C, which ends at its zero. The message may be NULL. */
#define DIRECTIVE_TEXT(message, length)                                                            \
    "the program reached an error directive%s%.*s", (message) ? ": " : "",                         \
        (int)MIN(length, INT_MAX), (message) ? (message) : ""

ENTRY void GOMP_warning(const char *message, size_t length)
{
    report_warning(DIRECTIVE_TEXT(message, length));
}

ENTRY void GOMP_error(const char *message, size_t length)
{
    report_fatal(DIRECTIVE_TEXT(message, length));
}
