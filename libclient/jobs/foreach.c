/* A foreach is a stream, and a window of batches that the caller fills from its iterator. */
#include "libclient/handle/cancellation.h"
#include "libclient/jobs/inline.h"
#include "libclient/jobs/prepare.h"
#include "libclient/jobs/window.h"

struct feed {
    struct stream stream;
    struct window window;
};

/*
 * Handles WS_FLUSH. It also checks the stream, since while there are no items, no batch would
 * report that the stream has failed.
 */
static int flush(struct feed *feed, struct error *error)
{
    DISABLE_CANCELLATION;
    const int r = window_flush(&feed->window, error);
    return r ? r : stream_check(&feed->stream, error);
}

/*
 * Passes every item to the window. The thread may be cancelled in the iterator, and nowhere else.
 */
static int feed_all(struct feed *feed, const struct iterator *iterator, struct error *error)
{
    for (;;) {
        ws_range item;
        const int got = iterator_next(iterator, &item, error);
        const int r = got < 0    ? got
                      : got == 1 ? window_add(&feed->window, item, error)
                      : got == 0 ? window_flush(&feed->window, error)
                                 : flush(feed, error);
        if (r != 0 || got == 0)
            return r;
    }
}

static int begin(struct feed *feed, ws_client *client, const ws_job *job, struct error *error)
{
    DISABLE_CANCELLATION;
    const int r = stream_open(&feed->stream, client, job, error);
    return r < 0 ? r : window_init(&feed->window, &feed->stream, error);
}

/* Ends the foreach and returns its status. `r` is the result of begin() or feed_all(). */
static int end(struct feed *feed, int r, struct error *error)
{
    DISABLE_CANCELLATION;
    if (r == 0) {
        r = stream_finish(&feed->stream, error);
    } else if (feed->stream.future) {
        const struct error cause = *error;
        const int status = stream_cancel(&feed->stream, error);
        if (feed->window.batch_failed && status != 0 && status != -ECANCELED)
            r = status;
        else
            *error = cause;
    }
    window_deinit(&feed->window);
    stream_deinit(&feed->stream);
    return r;
}

static void abandon(void *feed)
{
    end(feed, -ECANCELED, thread_error());
}

static int run(ws_client *client, const ws_job *job, const struct iterator *iterator,
               struct error *error)
{
    struct feed feed = { 0 };
    volatile int r = begin(&feed, client, job, error);
    pthread_cleanup_push(abandon, &feed);
    if (r == 0)
        r = feed_all(&feed, iterator, error);
    pthread_cleanup_pop(false);
    return end(&feed, r, error);
}

int ws_parallel_foreach(ws_client *client, const ws_job *job,
                        int (*next)(void *state, ws_range *item), void *state)
{
    pthread_testcancel();
    struct error *error = thread_error();
    ws_job room;
    job = job_widen(job, &room);
    int r = handle_check(client, error);
    if (r == 0)
        r = next ? job_check_struct(job, error) : fail(error, -EINVAL, "the iterator is NULL");
    if (r < 0)
        return r;
    const struct iterator iterator = { next, state };
    return client->is_inline ? inline_call(client, job, &iterator, error)
                             : run(client, job, &iterator, error);
}
