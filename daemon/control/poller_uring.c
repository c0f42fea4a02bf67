/*
 * Readiness through io_uring. Polls are one-shot and renewed with the next wait, in the same system
 * call. Multishot requests would save nothing here, and have missed the end of Unix streams.
 */
#include <liburing.h>

#include "daemon/control/poller.h"
#include "proto/util.h"

#define QUEUE_SIZE 256

struct uring {
    struct poller poller;
    struct io_uring ring;
};

static struct io_uring *ring_of(struct poller *poller)
{
    return &CONTAINER_OF(poller, struct uring, poller)->ring;
}

static void uring_free(struct poller *poller)
{
    io_uring_queue_exit(ring_of(poller));
    free(poller);
}

static struct io_uring_sqe *next_request(struct io_uring *ring)
{
    if (io_uring_sq_space_left(ring) == 0)
        io_uring_submit(ring);
    return io_uring_get_sqe(ring);
}

static int uring_add(struct poller *poller, int fd, uint32_t wanted, uint64_t id)
{
    struct io_uring_sqe *request = next_request(ring_of(poller));
    if (!request)
        return -EBUSY;
    io_uring_prep_poll_add(request, fd, wanted);
    request->user_data = id;
    return 0;
}

static int uring_remove(struct poller *poller, int fd, uint64_t id)
{
    (void)fd;
    struct io_uring_sqe *request = next_request(ring_of(poller));
    if (!request)
        return -EBUSY;
    /* Spelt out, because the helper for it takes a pointer in some versions of liburing. */
    io_uring_prep_rw(IORING_OP_POLL_REMOVE, request, -1, NULL, 0, 0);
    request->addr = id;
    request->user_data = 0;
    return 0;
}

static int uring_wait(struct poller *poller, int timeout_ms, uint64_t ids[static POLLER_BATCH])
{
    struct io_uring *ring = ring_of(poller);
    struct io_uring_cqe *done[POLLER_BATCH];
    int r = io_uring_submit_and_wait(ring, timeout_ms < 0);
    if (r >= 0 && timeout_ms >= 0) {
        struct __kernel_timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000LL };
        r = io_uring_wait_cqe_timeout(ring, done, &timeout);
    }
    /* -EBUSY asks for the completions to be taken first. */
    if (r < 0 && r != -ETIME && r != -EINTR && r != -EBUSY)
        return r;

    const unsigned count = io_uring_peek_batch_cqe(ring, done, POLLER_BATCH);
    for (unsigned i = 0; i < count; i++)
        ids[i] = done[i]->user_data;
    io_uring_cq_advance(ring, count);
    return (int)count;
}

int poller_new_uring(struct poller **out)
{
    static const struct poller_kind kind = {
        "io_uring", uring_free, uring_add, uring_add, uring_remove, uring_wait,
    };
    struct uring *uring = malloc(sizeof *uring);
    if (!uring)
        return -ENOMEM;
    const int r = io_uring_queue_init(QUEUE_SIZE, &uring->ring, 0);
    if (r < 0) {
        free(uring);
        return r;
    }
    /* Without these, as before Linux 5.11, reports are dropped or time-outs pose as reports. */
    const unsigned needed = IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG;
    if ((uring->ring.features & needed) != needed) {
        uring_free(&uring->poller);
        return -EOPNOTSUPP;
    }
    uring->poller.kind = &kind;
    *out = &uring->poller;
    return 0;
}
