#include "wsrun/adopt/openblas_openmp.h"

#include "wsrun/adopt/copies.h"
#include "wsrun/adopt/threads.h"
#include "wsrun/members/watchdog.h"

/* The routines of one OpenMP runtime. The thread that is loading objects sets them, once. */
static struct runtime {
    int (*in_parallel)(void);
    int (*get_max_threads)(void);
} runtimes[MOST_COPIES];

/* With half as many seats as threads, the spinning costs less than one thread would lose. */
static int must_be_serial(const struct runtime *runtime)
{
    const uint64_t seats = watchdog_free_seats();
    return runtime->in_parallel() || seats == 1 || 2 * seats < (uint64_t)runtime->get_max_threads();
}

#define DEFINE_STAND_IN(n)                                                                         \
    static int in_parallel_##n(void)                                                               \
    {                                                                                              \
        return must_be_serial(&runtimes[n]);                                                       \
    }
FOR_EACH_COPY(DEFINE_STAND_IN)

#define LIST_STAND_IN(n) in_parallel_##n,
static void *const stand_ins[MOST_COPIES] = { FOR_EACH_COPY(LIST_STAND_IN) };

/* An import that has yet to be bound will go to this library, unless it names another runtime. */
static void *find_routine(const struct scope *scope, const struct object *library, const char *name)
{
    struct import import;
    if (!object_next_named(library, name, &(size_t){ 0 }, &import))
        return NULL;
    if (!object_contains(library, *import.place))
        return *import.place;
    const struct object *named = import.library ? scope_find(scope, import.library) : NULL;
    return object_find(named && !object_is_libgomp(named) ? named : scope->own, name, NULL);
}

bool openblas_uses_openmp(const struct object *library)
{
    struct import import;
    return object_next_named(library, "omp_get_max_threads", &(size_t){ 0 }, &import);
}

const char *openblas_openmp_adopt(const struct scope *scope, const struct object *library)
{
    const struct runtime runtime = { find_routine(scope, library, "omp_in_parallel"),
                                     find_routine(scope, library, "omp_get_max_threads") };
    if (!runtime.in_parallel || !runtime.get_max_threads)
        return LEFT_ALONE "it does not use OpenMP in the usual way";
    for (size_t i = 0; i < MOST_COPIES; i++) {
        if (!runtimes[i].in_parallel)
            runtimes[i] = runtime;
        if (runtimes[i].in_parallel == runtime.in_parallel) {
            threads_rebind(library, "omp_in_parallel", stand_ins[i]);
            return "has it use one thread while there are too few seats";
        }
    }
    return LEFT_ALONE "the process has too many OpenMP runtimes";
}
