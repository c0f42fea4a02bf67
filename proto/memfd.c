#include "proto/memfd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "proto/util.h"

int memfd_new(const char *name, size_t size, struct error *error)
{
    /* Past this limit ftruncate() raises SIGXFSZ, which would end the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return fail(error, -EFBIG,
                    "%zu bytes of shared memory are over the file size limit; raise `ulimit -f`",
                    size);

    CLEANUP(closep) int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) < 0)
        return fail_errno(error, "cannot create %zu bytes of shared memory: %m", size);
    return take_fd(&fd);
}

int memfd_map(int fd, size_t size, int protection, void **out, struct error *error)
{
    void *data = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return fail_errno(error, "cannot map %zu bytes: %m", size);
    madvise(data, size, MADV_DONTFORK);
    *out = data;
    return 0;
}
