#include "wsrun/adopt/llvm.h"

#include "proto/wire/paths.h"
#include "wsrun/adopt/threads.h"
#include "wsrun/base/report.h"

/* These are from chapter 4 of OpenMP 5.0, which defines the interface for tools. */
#define START_TOOL "ompt_start_tool"

enum {
    EVENT_PARALLEL_BEGIN = 3,
    EVENT_PARALLEL_END = 4,
    EVENT_IMPLICIT_TASK = 7,
    SCOPE_BEGIN = 1,
    TASK_IMPLICIT = 2,
};

typedef void *tool_lookup(const char *name);
typedef int tool_set_callback(int event, void *callback);

struct tool {
    int (*initialize)(tool_lookup *lookup, int device, uintptr_t *data);
    void (*finalize)(uintptr_t *data);
    uintptr_t data;
};

/* A region's data is the address of its group, plus this if it is the group's outermost. */
#define IS_OUTERMOST 1

/*
 * The runtime sees these variables in place of the program's. One with no value is hidden. Threads
 * must soon sleep or yield when they wait, and must not be bound. The helper threads for `target`
 * would block for ever on a carrier, so their tasks go to the teams.
 */
static const char *const settings[] = {
    "KMP_BLOCKTIME=0",
    "KMP_USE_YIELD=1",
    "OMP_WAIT_POLICY=passive",
    "KMP_LIBRARY=",
    "OMP_PROC_BIND=false",
    "OMP_PLACES=",
    "GOMP_CPU_AFFINITY=",
    "KMP_AFFINITY=",
    "KMP_LOCK_KIND=",
    "LIBOMP_USE_HIDDEN_HELPER_TASK=0",
    "LIBOMP_NUM_HIDDEN_HELPER_THREADS=0",
};

/* It stands in for the runtime's `environ`. Old arrays are kept, since one may be in use. */
static _Atomic(const char **) environment;

static bool is_replaced(const char *variable)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strncmp(variable, settings[i], strcspn(settings[i], "=") + 1) == 0)
            return true;
    return false;
}

static void copy_environment(void)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    const char **copy = need_memory(calloc(count + COUNT_OF(settings) + 1, sizeof *copy));
    const char **end = copy;
    for (size_t i = 0; i < count; i++)
        if (!is_replaced(environ[i]))
            *end++ = environ[i];
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strchr(settings[i], '=')[1])
            *end++ = settings[i];
    atomic_store(&environment, copy);
}

/* The runtime makes its key just before it reads the environment, also in a child of fork(). */
static int create_key(pthread_key_t *key, void (*destructor)(void *))
{
    copy_environment();
    return pthread_key_create(key, destructor);
}

static void begin_region(void *task, const void *frame, uintptr_t *region, unsigned size, int flags,
                         const void *code)
{
    (void)task, (void)frame, (void)flags;
    *region = 0;
    if (size == 1)
        return;
    struct member *self = threads_self();
    *region = (uintptr_t)self->group;
    if (!member_is_engaged(self)) {
        *region |= IS_OUTERMOST;
        group_begin_region(self->group, code ? code : (const void *)begin_region);
    }
}

/* In a child of fork(), the thread has another group than that in which the region began. */
static void end_region(const uintptr_t *region, void *task, int flags, const void *code)
{
    (void)task, (void)flags, (void)code;
    if (current_member && *region == ((uintptr_t)current_member->group | IS_OUTERMOST))
        group_end_region(current_member->group);
}

/* The runtime moves its threads between the teams of different threads of the program. */
static void follow_team(int endpoint, const uintptr_t *region, void *task, unsigned size,
                        unsigned number, int flags)
{
    (void)task, (void)size;
    if (endpoint == SCOPE_BEGIN && flags & TASK_IMPLICIT && number && *region && current_member &&
        current_member->is_adopted)
        member_follow(current_member, (struct member_group *)(*region & ~(uintptr_t)IS_OUTERMOST));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the specification gives the type. */
static int initialize(tool_lookup *lookup, int device, uintptr_t *data)
{
    (void)device, (void)data;
    tool_set_callback *set_callback = lookup("ompt_set_callback");
    set_callback(EVENT_PARALLEL_BEGIN, begin_region);
    set_callback(EVENT_PARALLEL_END, end_region);
    set_callback(EVENT_IMPLICIT_TASK, follow_team);
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the specification gives the type. */
static void finalize(uintptr_t *data)
{
    (void)data;
}

/*
 * The runtime calls this before it reads its settings or starts a thread. Nothing else has been
 * changed until now, so a runtime that never calls it runs as it would without wsrun.
 */
static struct tool *start_tool(void)
{
    static struct tool tool = { initialize, finalize, 0 };
    KEEP_ERRNO;
    CLEANUP(scope_deinit) struct scope scope;
    scope_init(&scope);
    const struct object *runtime = scope_object_at(&scope, __builtin_return_address(0));
    if (!runtime || threads_obstacle(runtime))
        return NULL;
    /* The runtime takes this thread's affinity for the process's, and a seat is pinned. */
    if (current_member && !member_is_first(current_member))
        member_go_home(current_member);
    copy_environment();
    threads_adopt(runtime);
    threads_rebind(runtime, "environ", (void *)&environment);
    threads_rebind(runtime, "pthread_key_create", create_key);
    return &tool;
}

/* A runtime has room for one tool. */
static bool has_other_tool(const struct scope *scope)
{
    for (size_t i = 0; i < scope->count; i++)
        if (object_find(&scope->objects[i], START_TOOL, NULL) &&
            !object_is_runtime(&scope->objects[i]))
            return true;
    return paths_getenv("OMP_TOOL_LIBRARIES");
}

const char *llvm_adopt(const struct scope *scope, const struct object *runtime)
{
    struct import import;
    const char *choice = paths_getenv("OMP_TOOL"), *obstacle = threads_obstacle(runtime);
    if (obstacle)
        return obstacle;
    if (!object_next_named(runtime, START_TOOL, &(size_t){ 0 }, &import) ||
        !object_next_named(runtime, "environ", &(size_t){ 0 }, &import))
        return LEFT_ALONE "it does not have the usual interface for tools";
    if (choice && strcasecmp(choice, "enabled") != 0)
        return LEFT_ALONE "OMP_TOOL turns off its interface for tools";
    if (has_other_tool(scope))
        return LEFT_ALONE "another tool uses its interface for tools";
    threads_rebind(runtime, START_TOOL, start_tool);
    return "adopts its threads";
}
