/* The public calls that allocate, map and free buffers. */
#include <fcntl.h>
#include <sys/stat.h>

#include "libclient/handle/cancellation.h"
#include "libclient/handle/future.h"
#include "libclient/handle/registration.h"

/* How many freed futures ws_free() checks, in case one of them still holds the buffer. */
#define REAPED_PER_FREE 64

/*
 * Registers a new buffer with the daemon at once, so that a buffer over the daemon's limits fails
 * when it is allocated. Needs the client's lock, and may drop it. On failure, the buffer is freed.
 */
static int register_new(ws_client *client, const struct allocation *buffer, struct error *error)
{
    if (client->is_inline || buffer->region->id ||
        connection_has_ended(&client->session->connection))
        return 0;
    const struct registration registration = { client, session_ref(client->session), NO_DEADLINE };
    int r = registration_begin(&registration, error);
    if (r == 0) {
        r = region_register(&registration, buffer->region, error);
        registration_end(&registration);
    }
    session_unref(registration.session);
    if (r == 0 || connection_was_lost(r))
        return 0;
    heap_free(&client->heap, allocation_data(buffer));
    return r;
}

void *ws_alloc_flags(ws_client *client, size_t size, uint32_t flags)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    struct allocation *buffer;
    void *data = NULL;
    int r = handle_check(client, error);
    if (r == 0 && flags & ~(WS_INHERIT | WS_EXPORT))
        r = fail(error, -EINVAL, "the buffer has unknown flags: %#x", flags);
    if (r == 0) {
        HOLD_LOCK(&client->lock);
        r = heap_alloc(&client->heap, size, flags, &buffer, error);
        if (r == 0 && (r = register_new(client, buffer, error)) == 0)
            data = allocation_data(buffer);
    }
    if (r < 0)
        errno = -r;
    return data;
}

void *ws_alloc(ws_client *client, size_t size)
{
    return ws_alloc_flags(client, size, 0);
}

static int map_file(ws_client *client, int fd, bool readonly, ws_range *out)
{
    DISABLE_CANCELLATION;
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
    if (!readonly && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR)
        return fail(error, -EACCES,
                    "the file is not open for both reading and writing; use O_RDWR, or "
                    "ws_map_file()");
    if (status.st_size > PTRDIFF_MAX)
        return fail(error, -ENOMEM, "the file is too large to map");
    /* Files in /proc claim to be empty, and would silently read as such. */
    if (status.st_size == 0 && pread(fd, &(char){ 0 }, 1, 0) > 0)
        return fail(error, -EINVAL, "the file does not know its own size, and cannot be mapped");

    ws_range range = { .size = (size_t)status.st_size };
    if (range.size) {
        struct allocation *buffer;
        HOLD_LOCK(&client->lock);
        r = heap_map_file(&client->heap, fd, range.size, readonly, &buffer, error);
        if (r == 0 && (r = register_new(client, buffer, error)) == 0)
            range.data = allocation_data(buffer);
    }
    if (r == 0)
        *out = range;
    return r;
}

int ws_map_file(ws_client *client, int fd, ws_range *out)
{
    return map_file(client, fd, true, out);
}

int ws_map_fd(ws_client *client, int fd, ws_range *out)
{
    return map_file(client, fd, false, out);
}

static int export_region(const struct region *region, struct error *error)
{
    if (region->is_parents)
        return fail(error, -EINVAL, "the buffer is from before fork(), and lacks WS_INHERIT");
    const int fd = backing_open(&region->backing, false, &(int){ -1 }, error);
    const int copy = fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return fd >= 0 && copy < 0 ? fail_errno(error, "cannot make a descriptor: %m") : copy;
}

int ws_export_fd(ws_client *client, const void *data)
{
    DISABLE_CANCELLATION;
    struct error *error = thread_error();
    int r = handle_check(client, error);
    if (r < 0)
        return r;
    HOLD_LOCK(&client->lock);
    struct allocation *buffer = heap_hold(&client->heap, data);
    r = buffer && buffer->region->is_exported && data == allocation_data(buffer)
            ? export_region(buffer->region, error)
            : fail(error, -EINVAL, "%p is not the start of a buffer that has WS_EXPORT", data);
    if (buffer)
        heap_release(&client->heap, buffer);
    return r;
}

void ws_free(ws_client *client, void *data)
{
    struct error ignored;
    if (!data || handle_check(client, &ignored) < 0)
        return;
    DISABLE_CANCELLATION;
    const int saved_errno = errno;
    pthread_mutex_lock(&client->lock);
    handle_release_kept_calls(client);
    futures_reap(client, REAPED_PER_FREE);
    heap_free(&client->heap, data);
    pthread_mutex_unlock(&client->lock);
    errno = saved_errno;
}
