#include "wsrun/openmp/work_share.h"

#include "wsrun/openmp/barrier.h"
#include "wsrun/openmp/tasks/task.h"
#include "wsrun/openmp/tasks/task_reduction.h"
#include "wsrun/openmp/teams/entry.h"

/* A link's value while the first member sets the next construct up. */
#define CLAIMED ((struct work_share *)1)

/* A member lets others catch up after adding this many, or else the chain could fill the memory. */
#define MOST_LEAD 1024

struct work_share *work_share_new(struct team *team)
{
    struct work_share *share = atomic_exchange(&team->spare_share, NULL);
    if (!share)
        share = need_memory(aligned_alloc(alignof(struct work_share), sizeof *share));
    return memset(share, 0, sizeof *share);
}

static void copies_unref(struct shared_copies *copies)
{
    if (!copies || atomic_fetch_sub(&copies->references, 1) > 1)
        return;
    free((void *)copies->blocks);
    free(copies);
}

static void work_share_free(struct team *team, struct work_share *share)
{
    free(share->memory);
    free(share->doacross);
    copies_unref(share->copies);
    free(atomic_exchange(&team->spare_share, share));
}

static _Atomic(struct work_share *) *link_after(struct team *team, struct work_share *share)
{
    return share ? &share->next : &team->first_share;
}

/* The last to leave one construct leaves the next one later, so constructs are freed in order. */
static void leave(struct team_member *self, struct work_share *last)
{
    if (!last || atomic_fetch_add(&last->departures, 1) + 1 < self->size)
        return;
    atomic_store(&self->team->oldest_share, self->share);
    work_share_free(self->team, last);
}

static bool is_published(void *link)
{
    return atomic_load((_Atomic(struct work_share *) *)link) != CLAIMED;
}

bool work_share_enter(struct team_member *self)
{
    struct work_share *last = self->last_share = self->share, *next = NULL;
    _Atomic(struct work_share *) *link = link_after(self->team, last);
    self->loop = (struct loop_state){ 0 };
    if (!atomic_load(link) && ++self->shares % MOST_LEAD == 0)
        member_yield(self->own_member);
    if (!atomic_load(link) && atomic_compare_exchange_strong(link, &next, CLAIMED)) {
        self->share = work_share_new(self->team);
        return true;
    }
    member_wait(self->own_member, is_published, link);
    self->share = atomic_load(link);
    leave(self, last);
    return false;
}

void work_share_publish(struct team_member *self)
{
    atomic_store(link_after(self->team, self->last_share), self->share);
    team_wake(self);
    leave(self, self->last_share);
}

bool work_share_enter_with(struct team_member *self, const uintptr_t *reductions, void **memory)
{
    if (!work_share_enter(self))
        return false;
    if (reductions) {
        self->share->copies = need_memory(malloc(sizeof *self->share->copies));
        *self->share->copies =
            (struct shared_copies){ 1, task_reduction_allocate(reductions, self->size) };
    }
    if (memory)
        self->share->memory = need_memory(calloc(1, MAX((uintptr_t)*memory, 1)));
    return true;
}

void work_share_join(struct team_member *self, uintptr_t *reductions, void **memory)
{
    if (reductions) {
        struct task_group *group = task_group_begin();
        group->copies = self->share->copies;
        atomic_fetch_add(&group->copies->references, 1);
        task_reduction_attach(group, reductions, group->copies->blocks, self->size);
    }
    if (memory)
        *memory = self->share->memory;
}

void work_share_free_all(struct team *team)
{
    struct work_share *share = atomic_load(&team->oldest_share);
    if (!share && !(share = team->combined ? team->combined : atomic_load(&team->first_share)))
        return;
    for (struct work_share *next; share; share = next) {
        next = atomic_load(&share->next);
        work_share_free(team, share);
    }
    atomic_store_explicit(&team->first_share, NULL, memory_order_relaxed);
    atomic_store_explicit(&team->oldest_share, NULL, memory_order_relaxed);
}

/* The first member has combined the copies by the time that it calls this. */
ENTRY void GOMP_workshare_task_reduction_unregister(bool is_cancelled)
{
    struct shared_copies *copies = current_task->group->copies;
    task_group_end();
    copies_unref(copies);
    if (!is_cancelled)
        barrier_wait(current_task->self);
}

ENTRY void GOMP_scope_start(uintptr_t *reductions)
{
    struct team_member *self = task_current()->self;
    if (work_share_enter_with(self, reductions, NULL))
        work_share_publish(self);
    work_share_join(self, reductions, NULL);
}

/* The team's count is behind a member's only if no other member has reached this region. */
ENTRY bool GOMP_single_start(void)
{
    struct team_member *self = task_current()->self;
    uint32_t taken = self->singles++;
    return atomic_load(&self->team->singles) == taken &&
           atomic_compare_exchange_strong(&self->team->singles, &taken, taken + 1);
}

static bool has_copied(void *share)
{
    return atomic_load(&((struct work_share *)share)->copied);
}

/* Returns NULL to the member that is to run the region, and what that one copies to the others. */
ENTRY void *GOMP_single_copy_start(void)
{
    struct team_member *self = task_current()->self;
    if (work_share_enter(self)) {
        work_share_publish(self);
        return NULL;
    }
    task_pool_wait(self, ANY_TASK, has_copied, self->share);
    return atomic_load(&self->share->copied);
}

ENTRY void GOMP_single_copy_end(void *data)
{
    struct team_member *self = current_task->self;
    atomic_store(&self->share->copied, data);
    team_wake(self);
}
