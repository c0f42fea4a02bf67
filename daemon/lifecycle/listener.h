/* The socket that the daemon listens on: one that systemd passed, or one that it binds itself. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/error.h"

struct listener {
    int fd; /* Non-blocking. */
    struct sockaddr_un address;
    struct stat file; /* What the daemon created there; zeroed if it is not its to remove. */
};

/*
 * Takes the socket that systemd passed; else binds `path`, or the user's socket given NULL. A
 * socket that nobody listens on is replaced. -EADDRINUSE: a daemon is there. -EEXIST: some other
 * file is.
 */
int listener_open(struct listener *listener, const char *path, struct error *error);

/* Takes a socket that is listening already. -errno: it is not one. */
int listener_adopt(struct listener *listener, int fd, bool owns_file);

/*
 * For a daemon that cannot start. If systemd passed a socket, this tells the clients that wait
 * there why, or systemd would keep starting the daemon for them. Returns whether it had passed one.
 */
bool listener_turn_away(const struct error *cause);

/* Whether it is where the library looks for this user's own daemon. */
bool listener_is_users(const struct listener *listener);

/* Harmless the second time. */
void listener_close(struct listener *listener);
