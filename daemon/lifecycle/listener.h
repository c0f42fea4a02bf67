/* The socket that the daemon listens on: one that systemd passed, or one that it binds itself. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/error.h"

struct listener {
    int fd; /* Non-blocking. */
    struct sockaddr_un address;
    struct stat file; /* The socket's file; or zeroed if the daemon is not the one to remove it. */
};

/*
 * Takes the socket that systemd passed, if any. Otherwise it binds `path`, or the user's socket if
 * `path` is NULL, and replaces a socket that nobody listens on. Fails with -EADDRINUSE if a daemon
 * is there, or with -EEXIST if some other kind of file is.
 */
int listener_open(struct listener *listener, const char *path, struct error *error);

/* Takes a Unix stream socket that is already listening. Fails with -ENOTSOCK if `fd` is not one. */
int listener_adopt(struct listener *listener, int fd, bool owns_file);

/*
 * Accepts the clients that wait on systemd's socket, and tells them why the daemon cannot start.
 * Otherwise systemd would keep starting it for them. Returns whether systemd had passed a socket.
 */
bool listener_turn_away(const struct error *cause);

/* Whether the socket is where the library looks for this user's own daemon. */
bool listener_is_users(const struct listener *listener);

/* Closes the socket, and removes its file if that is the daemon's. A second call does nothing. */
void listener_close(struct listener *listener);
