#include "wsrun/openmp/teams/team.h"

/* How many tasks a member may have queued, for each member of its team. */
#define MOST_QUEUED_PER_MEMBER 64

/* How many tasks a member defers in each region, before it looks at whether anyone needs them. */
#define FIRST_CREDIT 256

__thread struct omp_task *current_task __attribute__((tls_model("initial-exec")));

/* Its value is a thread's initial team. */
static pthread_key_t initial_key;
static void (*finish_initial_team)(struct team *team);

#define NEW(type) memset(need_memory(aligned_alloc(alignof(type), sizeof(type))), 0, sizeof(type))

/*
 * Members that are late in leaving the last region may still read an array that has been outgrown.
 * So each array keeps the one before it, in an element before its first.
 */
static void reserve(struct team *team, uint32_t count)
{
    if (count <= team->capacity)
        return;
    team->capacity = MAX(count, 2 * team->capacity);
    struct team_member **old = atomic_load(&team->members);
    void **array = need_memory(calloc((size_t)team->capacity + 1, sizeof *array));
    array[0] = old;
    if (old)
        memcpy(array + 1, old, team->member_count * sizeof *array);
    atomic_store(&team->members, (struct team_member **)(array + 1));
}

static struct team_member *add_member(struct team *team)
{
    reserve(team, team->member_count + 1);
    struct team_member *added = NEW(struct team_member);
    added->team = team;
    added->number = team->member_count;
    added->allows_cancellation = settings_get()->allows_cancellation;
    if (deque_init(&added->deque) < 0)
        report_fatal("out of memory");
    return atomic_load(&team->members)[team->member_count++] = added;
}

static void set_member(struct team_member *place, struct member *member)
{
    place->member = place->own_member = member;
}

static struct team *team_new(struct member *first)
{
    struct team *team = NEW(struct team);
    team->settings = settings_get();
    list_init(&team->shared);
    set_member(add_member(team), first);
    return team;
}

struct team *team_inner(struct team_member *self)
{
    return self->inner ? self->inner : (self->inner = team_new(self->own_member));
}

void team_grow(struct team *team, uint32_t count, void (*main)(void *))
{
    const uint32_t old_count = team->member_count;
    struct member_group *group = team_member_at(team, 0)->own_member->group;
    while (team->member_count < count) {
        struct team_member *added = add_member(team);
        set_member(added, member_start(group, settings_get()->stack_size, main, added));
    }
    for (uint32_t number = old_count; number < count; number++)
        member_await_start(team_member_at(team, number)->own_member);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as regions were nested. */
void team_free(struct team *team)
{
    if (!team)
        return;
    team->body = NULL;
    atomic_store(&team->start, team_start_word(++team->epoch, team->member_count));
    while (atomic_load(&team->visitors))
        sched_yield();
    for (uint32_t number = 0; number < team->member_count; number++)
        team_free(team_member_at(team, number)->inner);
    for (uint32_t number = 1; number < team->member_count; number++)
        member_join(team_member_at(team, number)->own_member);
    for (uint32_t number = 0; number < team->member_count; number++) {
        deque_deinit(&team_member_at(team, number)->deque);
        free(team_member_at(team, number));
    }
    for (void **array = (void **)atomic_load(&team->members), **older; array; array = older) {
        older = array[-1];
        free(array - 1);
    }
    free(team->spare_share);
    free(team);
}

void team_member_begin(struct team_member *self, uint64_t start)
{
    const struct team *team = self->team;
    self->epoch = (uint32_t)(start >> 32);
    self->size = (uint32_t)start;
    self->barriers = self->singles = self->shares = 0;
    self->most_queued = team->level ? MOST_QUEUED_PER_MEMBER * MIN(self->size, 1024) : 0;
    self->credit = FIRST_CREDIT;
    self->share = team->combined;
    self->loop = (struct loop_state){ 0 };
    self->implicit =
        (struct omp_task){ .self = self, .group = team->group, .controls = team->controls };
    current_task = &self->implicit;
}

/* A thread that exits inside a region leaves members that may never end, so those are kept. */
static void release_thread(void *argument)
{
    struct team *team = argument;
    struct team_member *self = team_member_at(team, 0);
    if (current_task != &self->implicit)
        return;
    if (finish_initial_team)
        finish_initial_team(team);
    current_task = NULL;
    team_free(team);
    member_release();
}

/* The child has only this thread. It has a new member, and starts new teams when it needs them. */
static void forget_other_threads(void)
{
    if (!current_task)
        return;
    current_task->self->inner = NULL;
    for (struct omp_task *task = current_task; task; task = task->self->team->outer_task) {
        set_member(task->self, current_member);
        if (task->self->size == 1)
            task->self->team->member_count = 1;
    }
}

static void watch_threads(void)
{
    pthread_key_create(&initial_key, release_thread);
    pthread_atfork(NULL, NULL, forget_other_threads);
}

struct omp_task *team_adopt_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    KEEP_ERRNO;
    struct team *team = team_new(member_hold());
    pthread_once(&once, watch_threads); /* Its handler for fork() has to follow the members'. */
    team->controls = settings_get()->controls;
    team->initial = team;
    team->league_size = 1;
    team->start = team_start_word(0, 1);
    team_member_begin(team_member_at(team, 0), team->start);
    pthread_setspecific(initial_key, team);
    return current_task;
}

void team_on_thread_exit(void (*finish)(struct team *team))
{
    finish_initial_team = finish;
}
