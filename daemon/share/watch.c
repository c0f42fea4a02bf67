#include "daemon/share/watch.h"

/* The static functions need the watch's lock. */

static struct watch_view *view_new(uint32_t room)
{
    struct watch_view *view = malloc(sizeof *view + room * sizeof(struct flow *));
    if (view)
        *view = (struct watch_view){ .references = 1 };
    return view;
}

static void view_unref(struct watch_view *view)
{
    if (!view || --view->references)
        return;
    for (uint32_t i = 0; i < view->count; i++)
        account_unref(account_of(view->flows[i]));
    free(view);
}

static void view_append(struct watch_view *view, struct flow *flow)
{
    account_ref(account_of(flow));
    view->flows[view->count++] = flow;
}

static void publish(struct watch *watch, struct watch_view *view)
{
    atomic_store(&watch->count, view->count);
    if (view->count == 0) {
        free(view);
        view = NULL;
    }
    view_unref(atomic_exchange(&watch->current, view));
}

void watch_deinit(struct watch *watch)
{
    view_unref(atomic_exchange(&watch->current, NULL));
}

int watch_add(struct watch *watch, struct flow *flow)
{
    HOLD_LOCK(&watch->lock);
    if (atomic_load(&flow->is_watched))
        return 0;
    const struct watch_view *old = atomic_load(&watch->current);
    const uint32_t count = old ? old->count : 0;
    struct watch_view *view = view_new(count + 1);
    if (!view)
        return -ENOMEM;
    uint32_t i = 0;
    for (; i < count && flow_served_rank(old->flows[i]) > flow_served_rank(flow); i++)
        view_append(view, old->flows[i]);
    view_append(view, flow);
    for (; i < count; i++)
        view_append(view, old->flows[i]);
    publish(watch, view);
    atomic_store(&flow->is_watched, true);
    return 0;
}

int watch_sort(struct watch *watch)
{
    HOLD_LOCK(&watch->lock);
    const struct watch_view *old = atomic_load(&watch->current);
    struct watch_view *view = old ? view_new(old->count) : NULL;
    if (!view)
        return old ? -ENOMEM : 0;
    for (enum rank rank = RANK_COUNT; rank-- > 0;)
        for (uint32_t i = 0; i < old->count; i++)
            if (flow_served_rank(old->flows[i]) == rank)
                view_append(view, old->flows[i]);
    publish(watch, view);
    return 0;
}

/*
 * Marks an idle flow as not watched, and returns whether it did. A new job raises jobs_active and
 * then reads is_watched, so one of the two sees the other.
 */
static bool drop(struct flow *flow, bool (*is_dropped)(struct flow *, void *), void *context)
{
    if (atomic_load(&flow->jobs_active) || !is_dropped(flow, context))
        return false;
    atomic_store(&flow->is_watched, false);
    if (!atomic_load(&flow->jobs_active))
        return true;
    atomic_store(&flow->is_watched, true);
    return false;
}

int watch_prune(struct watch *watch, bool (*is_dropped)(struct flow *flow, void *context),
                void *context)
{
    HOLD_LOCK(&watch->lock);
    const struct watch_view *old = atomic_load(&watch->current);
    struct watch_view *view = old ? view_new(old->count) : NULL;
    if (!view)
        return old ? -ENOMEM : 0;
    for (uint32_t i = 0; i < old->count; i++)
        if (!drop(old->flows[i], is_dropped, context))
            view_append(view, old->flows[i]);
    if (view->count < old->count)
        publish(watch, view);
    else
        view_unref(view);
    return 0;
}

void watch_refresh(struct watch *watch, struct watch_view **view)
{
    /* A view that is held can't be freed, so an equal address means the same view. */
    if (atomic_load(&watch->current) == *view)
        return;
    HOLD_LOCK(&watch->lock);
    view_unref(*view);
    *view = atomic_load(&watch->current);
    if (*view)
        (*view)->references++;
}

void watch_release(struct watch *watch, struct watch_view **view)
{
    if (!*view)
        return;
    HOLD_LOCK(&watch->lock);
    view_unref(*view);
    *view = NULL;
}
