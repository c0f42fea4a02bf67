#include "common/base/memfd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base/descriptor.h"
#include "common/base/util.h"

int memfd_new_empty(const char *name, struct error *error)
{
    const int fd = fd_above_stdio(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    return fd < 0 ? fail_errno(error, "cannot create shared memory: %m") : fd;
}

static bool can_be_sealed(int fd)
{
    const int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && !(seals & F_SEAL_SEAL);
}

int memfd_seal_size(int fd, size_t size, struct error *error)
{
    /* Past this limit ftruncate() raises SIGXFSZ, which would end the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return fail(error, -EFBIG,
                    "%zu bytes of shared memory are over the file size limit; raise `ulimit -f`",
                    size);
    if (ftruncate(fd, (off_t)size) < 0 ||
        (can_be_sealed(fd) && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0))
        return fail_errno(error, "cannot create %zu bytes of shared memory: %m", size);
    return 0;
}

int memfd_new(const char *name, size_t size, struct error *error)
{
    CLEANUP(closep) int fd = memfd_new_empty(name, error);
    const int r = fd < 0 ? fd : memfd_seal_size(fd, size, error);
    return r < 0 ? r : take_fd(&fd);
}

int memfd_write(int fd, size_t offset, const void *data, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t length = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done)));
        if (length < 0)
            return fail_errno(error, "cannot write to shared memory: %m");
        done += (size_t)length;
    }
    return 0;
}

int memfd_from(const char *name, const void *data, size_t size, struct error *error)
{
    CLEANUP(closep) int fd = memfd_new(name, size, error);
    const int r = fd < 0 ? fd : memfd_write(fd, 0, data, size, error);
    return r < 0 ? r : take_fd(&fd);
}

int memfd_map(int fd, size_t size, int protection, void **out, struct error *error)
{
    void *data = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED && errno == EAGAIN)
        return fail(error, -ENOMEM,
                    "cannot lock %zu more bytes in memory, as mlockall() asked; raise `ulimit -l`",
                    size);
    if (data == MAP_FAILED)
        return fail_errno(error, "cannot map %zu bytes: %m", size);
    madvise(data, size, MADV_DONTFORK);
    madvise(data, size, MADV_DONTDUMP);
    *out = data;
    return 0;
}
