/* The poller that uses epoll. */
#include <assert.h>
#include <poll.h>
#include <sys/epoll.h>

#include "common/base/error.h"
#include "common/base/util.h"
#include "daemon/loop/poller.h"

static_assert(POLLIN == (int)EPOLLIN && POLLOUT == (int)EPOLLOUT, "masks are passed as they are");

struct epoll {
    struct poller poller;
    int fd;
};

static int fd_of(struct poller *poller)
{
    return CONTAINER_OF(poller, struct epoll, poller)->fd;
}

static void epoll_free(struct poller *poller)
{
    close(fd_of(poller));
    free(poller);
}

static int epoll_add(struct poller *poller, int fd, uint32_t wanted, uint64_t id)
{
    struct epoll_event event = { .events = wanted, .data.u64 = id };
    return epoll_ctl(fd_of(poller), EPOLL_CTL_ADD, fd, &event) < 0 ? negative_errno() : 0;
}

/* There is nothing to do, since a level-triggered watch stays in force. */
static int epoll_rearm(struct poller *poller, int fd, uint32_t wanted, uint64_t id)
{
    (void)poller, (void)fd, (void)wanted, (void)id;
    return 0;
}

static int epoll_remove(struct poller *poller, int fd, uint64_t id)
{
    (void)id;
    return epoll_ctl(fd_of(poller), EPOLL_CTL_DEL, fd, NULL) < 0 ? negative_errno() : 0;
}

static int epoll_collect(struct poller *poller, int timeout_ms, uint64_t ids[static POLLER_BATCH])
{
    struct epoll_event ready[POLLER_BATCH];
    const int count = epoll_wait(fd_of(poller), ready, POLLER_BATCH, timeout_ms);
    if (count < 0)
        return errno == EINTR ? 0 : negative_errno();
    for (int i = 0; i < count; i++)
        ids[i] = ready[i].data.u64;
    return count;
}

int poller_new_epoll(struct poller **out)
{
    static const struct poller_kind kind = {
        "epoll", epoll_free, epoll_add, epoll_rearm, epoll_remove, epoll_collect,
    };
    CLEANUP(closep) int fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll *epoll = fd < 0 ? NULL : malloc(sizeof *epoll);
    if (!epoll)
        return negative_errno();
    *epoll = (struct epoll){ { &kind }, take_fd(&fd) };
    *out = &epoll->poller;
    return 0;
}
