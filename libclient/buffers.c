/* The public face of the heap. */
#include <sys/stat.h>

#include "libclient/caller.h"
#include "libclient/future.h"

/* How many freed futures to look at, in case one's job was the last to use the buffer. */
#define ORPHANS_PER_FREE 64

void *ws_alloc_flags(ws_client *client, size_t size, uint32_t flags)
{
    struct error *error = thread_error();
    void *data = NULL;
    int r = handle_check(client, error);
    if (r == 0 && flags & ~WS_INHERIT)
        r = fail(error, -EINVAL, "the buffer has unknown flags: %#x", flags);
    if (r == 0) {
        pthread_mutex_lock(&client->lock);
        r = heap_alloc(&client->heap, size, flags & WS_INHERIT, &data, error);
        pthread_mutex_unlock(&client->lock);
    }
    if (r < 0)
        errno = -r;
    return data;
}

void *ws_alloc(ws_client *client, size_t size)
{
    return ws_alloc_flags(client, size, 0);
}

int ws_map_file(ws_client *client, int fd, ws_range *out)
{
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0)
        return r;
    if (!out)
        return fail(error, -EINVAL, "`out` is NULL");
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(error, "cannot map descriptor %d: %m", fd);
    if (!S_ISREG(status.st_mode))
        return fail(error, -EINVAL, "only a regular file can be mapped");
    if (status.st_size > PTRDIFF_MAX)
        return fail(error, -ENOMEM, "the file is too large to map");
    /* Files in /proc claim to be empty, and would silently read as such. */
    if (status.st_size == 0 && pread(fd, &(char){ 0 }, 1, 0) > 0)
        return fail(error, -EINVAL, "the file does not know its own size, and cannot be mapped");

    ws_range range = { .size = (size_t)status.st_size };
    if (range.size) {
        pthread_mutex_lock(&client->lock);
        r = heap_map_file(&client->heap, fd, range.size, &range.data, error);
        pthread_mutex_unlock(&client->lock);
    }
    if (r == 0)
        *out = range;
    return r;
}

void ws_free(ws_client *client, void *data)
{
    struct error ignored;
    if (!data || handle_check(client, &ignored) < 0)
        return;
    const int saved_errno = errno;
    pthread_mutex_lock(&client->lock);
    callers_release(client);
    futures_reap(client, ORPHANS_PER_FREE);
    heap_free(&client->heap, data);
    pthread_mutex_unlock(&client->lock);
    errno = saved_errno;
}
