#include "daemon/lifecycle/listener.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "common/base/util.h"
#include "proto/wire/paths.h"
#include "proto/wire/wire.h"

#define LIVENESS_TIMEOUT_S 2

static bool is_file_at(const char *path, const struct stat *file)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_dev == file->st_dev &&
           status.st_ino == file->st_ino;
}

/*
 * Locks the file at `path`, and returns its descriptor. The lock keeps daemons that start together
 * from replacing one another's sockets.
 */
static int lock_file(const char *path, struct error *error)
{
    for (;;) {
        CLEANUP(closep) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        struct stat file;
        if (fd < 0 || flock(fd, LOCK_EX) < 0 || fstat(fd, &file) < 0)
            return fail_errno(error, "cannot create files there: %m; %s",
                              errno == ENOENT ? "make the folder first"
                                              : "choose another --socket");
        /* The lock's last holder may have removed the file, in which case this tries again. */
        if (is_file_at(path, &file))
            return take_fd(&fd);
    }
}

/*
 * Whether a live daemon listens at the address. Connecting is not proof, because io_uring keeps a
 * killed daemon's socket open for some milliseconds. A live daemon accepts and hangs up, or times
 * out if it is stopped, whereas a dying socket resets the connection.
 */
static bool is_listening(const struct sockaddr_un *address)
{
    CLEANUP(closep) const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct timeval timeout = { .tv_sec = LIVENESS_TIMEOUT_S };
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return errno != ECONNREFUSED && errno != ENOENT;
    shutdown(fd, SHUT_WR);
    return recv(fd, &(char){ 0 }, 1, 0) >= 0 || errno != ECONNRESET;
}

static int bind_locked(struct listener *listener, struct error *error)
{
    const struct sockaddr_un *address = &listener->address;
    struct stat status;
    if (lstat(address->sun_path, &status) == 0) {
        if (S_ISDIR(status.st_mode))
            return fail(error, -EEXIST, "that is a folder; name a socket in it");
        if (!S_ISSOCK(status.st_mode))
            return fail(error, -EEXIST, "a file is there that is not a socket; move it");
        if (is_listening(address))
            return fail(error, -EADDRINUSE,
                        "a daemon is already listening there; use it, or stop it");
        unlink(address->sun_path);
    }

    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0 ||
        bind(listener->fd, (const struct sockaddr *)address, sizeof *address) < 0 ||
        lstat(address->sun_path, &listener->file) < 0 || listen(listener->fd, SOMAXCONN) < 0)
        return fail_errno(error, "%m");
    return 0;
}

static int bind_path(struct listener *listener, const char *path, struct error *error)
{
    int r = paths_address(path, &listener->address, error);
    if (r < 0)
        return r;
    char lock_path[sizeof listener->address.sun_path + 8];
    snprintf(lock_path, sizeof lock_path, "%s.lock", listener->address.sun_path);

    CLEANUP(closep) const int lock = lock_file(lock_path, error);
    r = lock < 0 ? lock : bind_locked(listener, error);
    if (lock >= 0)
        unlink(lock_path);
    if (r < 0) {
        error_prefix(error, "cannot listen at %s: ", path);
        listener_close(listener);
    }
    return r;
}

int listener_adopt(struct listener *listener, int fd, bool owns_file)
{
    *listener = (struct listener){ .fd = -1 };
    if (sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0)
        return -ENOTSOCK;
    socklen_t size = sizeof listener->address - 1;
    if (getsockname(fd, (struct sockaddr *)&listener->address, &size) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
        return negative_errno();
    if (owns_file)
        lstat(listener->address.sun_path, &listener->file);
    listener->fd = fd;
    return 0;
}

int listener_open(struct listener *listener, const char *path, struct error *error)
{
    *listener = (struct listener){ .fd = -1 };
    const int passed = sd_listen_fds(true);
    if (passed)
        return passed == 1 && listener_adopt(listener, SD_LISTEN_FDS_START, false) == 0
                   ? 0
                   : fail(error, -EINVAL,
                          "systemd must pass exactly one listening Unix stream socket");
    if (path)
        return bind_path(listener, path, error);

    char user_path[PATH_MAX];
    const int r = paths_user_socket(true, user_path, error);
    return r < 0 ? r : bind_path(listener, user_path, error);
}

bool listener_turn_away(const struct error *cause)
{
    struct listener listener;
    if (sd_listen_fds(false) != 1 || listener_adopt(&listener, SD_LISTEN_FDS_START, false) < 0)
        return false;
    struct error error = *cause;
    error_prefix(&error, "the daemon cannot start: ");
    char message[ERROR_TEXT_SIZE];
    Wsd__Reply reply = WSD__REPLY__INIT;
    wire_set_failure(&reply, -EINVAL, error.text, message);
    for (int fd; (fd = accept4(listener.fd, NULL, NULL, SOCK_NONBLOCK)) >= 0; close(fd)) {
        CLEANUP(wire_writer_deinit) struct wire_writer writer = { 0 };
        if (wire_queue(&writer, &reply.base) == 0)
            wire_flush(&writer, fd, NULL, 0);
    }
    return true;
}

bool listener_is_users(const struct listener *listener)
{
    char path[PATH_MAX];
    return paths_user_socket(false, path, &(struct error){ 0 }) == 0 &&
           strcmp(path, listener->address.sun_path) == 0;
}

void listener_close(struct listener *listener)
{
    if (listener->fd < 0)
        return;
    /*
     * The file is removed while the socket still listens, so no other daemon can be replacing it.
     */
    if (is_file_at(listener->address.sun_path, &listener->file))
        unlink(listener->address.sun_path);
    close(take_fd(&listener->fd));
}
