#include "daemon/loop/events.h"

#include <limits.h>
#include <string.h>

#include "common/base/table.h"
#include "common/base/util.h"
#include "daemon/loop/log.h"
#include "daemon/loop/poller.h"

struct events {
    struct poller *poller;
    /* The watched sources, by id. Each watch gets a new id, so a stale report finds no source. */
    struct table sources;
};

int events_new(struct events **out, struct error *error)
{
    struct events *events = calloc(1, sizeof *events);
    if (!events)
        return fail_memory(error);
    int r = poller_new_uring(&events->poller);
    if (r < 0) {
        log_warning("io_uring is not available (%s), so using epoll", strerror(-r));
        r = poller_new_epoll(&events->poller);
    }
    if (r < 0) {
        free(events);
        return fail(error, r, "cannot create an event loop: %s", strerror(-r));
    }
    *out = events;
    return 0;
}

void events_free(struct events *events)
{
    if (!events)
        return;
    events->poller->kind->free(events->poller);
    table_clear(&events->sources, NULL);
    free(events);
}

const char *events_name(const struct events *events)
{
    return events->poller->kind->name;
}

static void forget(struct events *events, struct source *source)
{
    table_remove(&events->sources, source->id);
    source->wanted = 0;
}

int events_watch(struct events *events, struct source *source, uint32_t wanted)
{
    struct poller *poller = events->poller;
    if (source->wanted == wanted)
        return 0;
    int r = 0;
    if (source->wanted) {
        r = poller->kind->remove(poller, source->fd, source->id);
        forget(events, source);
    }
    if (r < 0 || !wanted)
        return r;

    r = table_add(&events->sources, source, &source->id);
    if (r < 0)
        return r;
    source->wanted = wanted;
    r = poller->kind->add(poller, source->fd, wanted, source->id);
    if (r < 0)
        forget(events, source);
    return r;
}

static int timeout_ms_until(uint64_t deadline_ns)
{
    if (deadline_ns == NO_DEADLINE)
        return -1;
    const uint64_t now = now_ns();
    return deadline_ns > now ? (int)MIN(divide_up(deadline_ns - now, MILLISECOND), INT_MAX) : 0;
}

int events_run_once(struct events *events, uint64_t deadline_ns)
{
    struct poller *poller = events->poller;
    uint64_t ids[POLLER_BATCH];
    const int count = poller->kind->wait(poller, timeout_ms_until(deadline_ns), ids);
    for (int i = 0; i < count; i++) {
        struct source *source = table_find(&events->sources, ids[i]);
        if (source)
            source->ready(source);
        source = table_find(&events->sources, ids[i]);
        const int r = source ? poller->kind->rearm(poller, source->fd, source->wanted, ids[i]) : 0;
        if (r < 0)
            return r;
    }
    return MIN(count, 0);
}
