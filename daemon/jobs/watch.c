#include "daemon/jobs/watch.h"

/* These three need the lock. */

static struct watch_view *view_new(uint32_t room)
{
    struct watch_view *view = malloc(sizeof *view + room * sizeof(struct account *));
    if (view)
        *view = (struct watch_view){ .references = 1 };
    return view;
}

static void view_unref(struct watch_view *view)
{
    if (!view || --view->references)
        return;
    for (uint32_t i = 0; i < view->count; i++)
        account_unref(view->accounts[i]);
    free(view);
}

static void publish(struct watch *watch, struct watch_view *view)
{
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

static int add_locked(struct watch *watch, struct account *account)
{
    const struct watch_view *old = atomic_load(&watch->current);
    const uint32_t count = old ? old->count : 0;
    for (uint32_t i = 0; i < count; i++)
        if (old->accounts[i] == account)
            return 0;

    struct watch_view *view = view_new(count + 1);
    if (!view)
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++)
        view->accounts[view->count++] = account_ref(old->accounts[i]);
    view->accounts[view->count++] = account_ref(account);
    publish(watch, view);
    return 0;
}

int watch_add(struct watch *watch, struct account *account)
{
    pthread_mutex_lock(&watch->lock);
    const int r = add_locked(watch, account);
    pthread_mutex_unlock(&watch->lock);
    return r;
}

int watch_prune(struct watch *watch, bool (*is_dropped)(struct account *account, void *context),
                void *context)
{
    pthread_mutex_lock(&watch->lock);
    const struct watch_view *old = atomic_load(&watch->current);
    struct watch_view *view = old ? view_new(old->count) : NULL;
    const int r = old && !view ? -ENOMEM : 0;
    if (view) {
        for (uint32_t i = 0; i < old->count; i++)
            if (!is_dropped(old->accounts[i], context))
                view->accounts[view->count++] = account_ref(old->accounts[i]);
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
