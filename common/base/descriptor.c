#include "common/base/descriptor.h"

#include <errno.h>
#include <fcntl.h>

#include "common/base/util.h"

int fd_above_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), saved_errno = errno;
    close(fd);
    errno = saved_errno;
    return moved;
}

struct kept_fd kept_fd_take(int fd)
{
    struct stat status = { 0 };
    if (fd >= 0)
        fstat(fd, &status);
    return (struct kept_fd){ fd, status.st_dev, status.st_ino };
}

bool kept_fd_is_of(const struct kept_fd *kept, const struct stat *status)
{
    return status->st_dev == kept->device && status->st_ino == kept->inode;
}

int kept_fd_get(const struct kept_fd *kept)
{
    struct stat status;
    return kept->number >= 0 && fstat(kept->number, &status) == 0 && kept_fd_is_of(kept, &status)
               ? kept->number
               : -1;
}

void kept_fd_close(struct kept_fd *kept)
{
    closep(&(int){ kept_fd_get(kept) });
    *kept = KEPT_FD_NONE;
}
