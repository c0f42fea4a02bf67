#include "daemon/share/watch.h"

/* The static functions need the lock. */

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
        account_unref(view->flows[i]->account);
    free(view);
}

static void view_append(struct watch_view *view, struct flow *flow)
{
    account_ref(flow->account);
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

void watch_init(struct watch *watch)
{
    pthread_mutex_init(&watch->lock, NULL);
    atomic_init(&watch->current, NULL);
}

void watch_deinit(struct watch *watch)
{
    view_unref(atomic_exchange(&watch->current, NULL));
    pthread_mutex_destroy(&watch->lock);
}

static int add_locked(struct watch *watch, struct flow *flow)
{
    if (atomic_load(&flow->is_watched))
        return 0;
    const struct watch_view *old = atomic_load(&watch->current);
    const uint32_t count = old ? old->count : 0;
    struct watch_view *view = view_new(count + 1);
    if (!view)
        return -ENOMEM;
    uint32_t i = 0;
    for (; i < count && old->flows[i]->rank > flow->rank; i++)
        view_append(view, old->flows[i]);
    view_append(view, flow);
    for (; i < count; i++)
        view_append(view, old->flows[i]);
    publish(watch, view);
    atomic_store(&flow->is_watched, true);
    return 0;
}

int watch_add(struct watch *watch, struct flow *flow)
{
    pthread_mutex_lock(&watch->lock);
    const int r = add_locked(watch, flow);
    pthread_mutex_unlock(&watch->lock);
    return r;
}

/* A new job is counted and then reads the flag, so one of the two sees the other. */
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
    pthread_mutex_lock(&watch->lock);
    const struct watch_view *old = atomic_load(&watch->current);
    struct watch_view *view = old ? view_new(old->count) : NULL;
    const int r = old && !view ? -ENOMEM : 0;
    if (view) {
        for (uint32_t i = 0; i < old->count; i++)
            if (!drop(old->flows[i], is_dropped, context))
                view_append(view, old->flows[i]);
        if (view->count < old->count)
            publish(watch, view);
        else
            view_unref(view);
    }
    pthread_mutex_unlock(&watch->lock);
    return r;
}

void watch_refresh(struct watch *watch, struct watch_view **view)
{
    /* A view that is held can't be freed, so an equal address means the same view. */
    if (atomic_load(&watch->current) == *view)
        return;
    pthread_mutex_lock(&watch->lock);
    view_unref(*view);
    *view = atomic_load(&watch->current);
    if (*view)
        (*view)->references++;
    pthread_mutex_unlock(&watch->lock);
}

void watch_release(struct watch *watch, struct watch_view **view)
{
    if (!*view)
        return;
    pthread_mutex_lock(&watch->lock);
    view_unref(*view);
    pthread_mutex_unlock(&watch->lock);
    *view = NULL;
}
