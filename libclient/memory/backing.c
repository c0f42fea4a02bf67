#include "libclient/memory/backing.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/base/util.h"

/* The kernel gives out the lowest free number, so a high one means that many are in use. */
void backing_spare_descriptor(struct backing *backing, bool readonly)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)backing->file.number < limit.rlim_cur / 2)
        return;
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", backing->file.number);
    struct stat status;
    if (readlink(link, path, sizeof path - 1) > 0 && stat(path, &status) == 0 &&
        kept_fd_is_of(&backing->file, &status) &&
        faccessat(AT_FDCWD, path, readonly ? R_OK : R_OK | W_OK, AT_EACCESS) == 0 &&
        (backing->path = strdup(path)))
        close(take_fd(&backing->file.number));
}

int backing_open(const struct backing *backing, bool readonly, int *opened, struct error *error)
{
    const int kept = kept_fd_get(&backing->file);
    if (kept >= 0)
        return kept;
    if (!backing->path)
        return fail(error, -EBADF,
                    "the program has closed the library's descriptor %d, which a buffer needs; "
                    "allocate buffers after closing descriptors",
                    backing->file.number);
    /* The mapping keeps the inode alive, so no other file can have its number. */
    struct stat status;
    if (stat(backing->path, &status) < 0 || !kept_fd_is_of(&backing->file, &status) ||
        (*opened = open(backing->path, (readonly ? O_RDONLY : O_RDWR) | O_CLOEXEC | O_NONBLOCK)) <
            0 ||
        fstat(*opened, &status) < 0 || !kept_fd_is_of(&backing->file, &status))
        return fail(error, -EBADF,
                    "the mapped file %.300s has been moved or replaced, or cannot be opened, and "
                    "the daemon needs it; map it again, or raise `ulimit -n`",
                    backing->path);
    return *opened;
}

void backing_close(struct backing *backing)
{
    kept_fd_close(&backing->file);
    free(backing->path);
    backing->path = NULL;
}
