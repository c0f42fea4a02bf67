/*
 * The poller that uses io_uring. Polls are one-shot, and are rearmed by the same system call that
 * makes the next wait. Multishot polls would save nothing here, and can miss the end of a Unix
 * stream.
 */
#include <liburing.h>
#include <string.h>

#include "common/base/util.h"
#include "daemon/loop/poller.h"

#define QUEUE_SIZE 256

/* How long to let the kernel recover, if it is short of resources and has nothing to report. */
#define SHORTAGE_PAUSE_NS MILLISECOND

struct uring {
    struct poller poller;
    struct io_uring ring;
    /* Ids that were reaped early to make room in the kernel, for uring_wait() to return. */
    uint64_t *reaped;
    size_t reaped_count;
};

static struct uring *uring_of(struct poller *poller)
{
    return CONTAINER_OF(poller, struct uring, poller);
}

static struct io_uring *ring_of(struct poller *poller)
{
    return &uring_of(poller)->ring;
}

static void uring_free(struct poller *poller)
{
    io_uring_queue_exit(ring_of(poller));
    free(uring_of(poller)->reaped);
    free(poller);
}

/* Whether the kernel wants its completions reaped, and the call to be tried again. */
static bool is_shortage(int result)
{
    return result == -EAGAIN || result == -EBUSY;
}

static unsigned reap(struct io_uring *ring, uint64_t ids[static POLLER_BATCH])
{
    struct io_uring_cqe *done[POLLER_BATCH];
    const unsigned count = io_uring_peek_batch_cqe(ring, done, POLLER_BATCH);
    for (unsigned i = 0; i < count; i++)
        ids[i] = done[i]->user_data;
    io_uring_cq_advance(ring, count);
    return count;
}

static void pause_briefly(void)
{
    const struct timespec pause = timespec_of(SHORTAGE_PAUSE_NS);
    nanosleep(&pause, NULL);
}

static bool reap_for_later(struct uring *uring)
{
    uint64_t *ids = reallocarray(uring->reaped, uring->reaped_count + POLLER_BATCH, sizeof *ids);
    if (!ids)
        return false;
    uring->reaped = ids;
    const unsigned count = reap(&uring->ring, ids + uring->reaped_count);
    uring->reaped_count += count;
    if (!count)
        pause_briefly();
    return true;
}

static struct io_uring_sqe *next_request(struct poller *poller)
{
    struct io_uring *ring = ring_of(poller);
    while (io_uring_sq_space_left(ring) == 0) {
        const int r = io_uring_submit(ring);
        if (r < 0 && r != -EINTR && !(is_shortage(r) && reap_for_later(uring_of(poller))))
            break;
    }
    return io_uring_get_sqe(ring);
}

static int uring_add(struct poller *poller, int fd, uint32_t wanted, uint64_t id)
{
    struct io_uring_sqe *request = next_request(poller);
    if (!request)
        return -EBUSY;
    io_uring_prep_poll_add(request, fd, wanted);
    request->user_data = id;
    return 0;
}

static int uring_remove(struct poller *poller, int fd, uint64_t id)
{
    (void)fd;
    struct io_uring_sqe *request = next_request(poller);
    if (!request)
        return -EBUSY;
    /* The request is built by hand, because liburing's helper takes a pointer in some versions. */
    io_uring_prep_rw(IORING_OP_POLL_REMOVE, request, -1, NULL, 0, 0);
    request->addr = id;
    request->user_data = 0;
    return 0;
}

static int uring_wait(struct poller *poller, int timeout_ms, uint64_t ids[static POLLER_BATCH])
{
    struct uring *uring = uring_of(poller);
    if (uring->reaped_count) {
        const size_t count = MIN(uring->reaped_count, POLLER_BATCH);
        uring->reaped_count -= count;
        memcpy(ids, uring->reaped + uring->reaped_count, count * sizeof *ids);
        return (int)count;
    }

    int r = io_uring_submit_and_wait(&uring->ring, timeout_ms < 0);
    if (r >= 0 && timeout_ms >= 0) {
        struct __kernel_timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000LL };
        r = io_uring_wait_cqe_timeout(&uring->ring, &(struct io_uring_cqe *){ NULL }, &timeout);
    }
    if (r < 0 && r != -ETIME && r != -EINTR && !is_shortage(r))
        return r;
    /* Requests that were not submitted stay in the queue, for the next wait. */
    const unsigned count = reap(&uring->ring, ids);
    if (!count && is_shortage(r))
        pause_briefly();
    return (int)count;
}

int poller_new_uring(struct poller **out)
{
    static const struct poller_kind kind = {
        "io_uring", uring_free, uring_add, uring_add, uring_remove, uring_wait,
    };
    struct uring *uring = calloc(1, sizeof *uring);
    if (!uring)
        return -ENOMEM;
    const int r = io_uring_queue_init(QUEUE_SIZE, &uring->ring, 0);
    if (r < 0) {
        free(uring);
        return r;
    }
    /*
     * Without these features (before Linux 5.11), completions can be dropped, and time-outs show up
     * as completions.
     */
    const unsigned needed = IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG;
    if ((uring->ring.features & needed) != needed) {
        uring_free(&uring->poller);
        return -EOPNOTSUPP;
    }
    uring->poller.kind = &kind;
    *out = &uring->poller;
    return 0;
}
