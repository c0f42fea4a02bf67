/*
 * Descriptors in a process whose other code does as it likes with the descriptor table. A program
 * may run with its standard streams closed, and may close descriptors that it did not open.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/*
 * Moves a new descriptor off the numbers of the standard streams, where the program's output would
 * reach it. Takes and returns what open() returns, so -1 comes with errno.
 */
int fd_above_stdio(int fd);

/* A descriptor that is kept between calls, with the file that it was opened on. */
struct kept_fd {
    int number; /* -1 if there is none. */
    dev_t device;
    ino_t inode;
};

#define KEPT_FD_NONE ((struct kept_fd){ .number = -1 })

/* Takes ownership of `fd`, which may be -1, and records which file it is open on. */
struct kept_fd kept_fd_take(int fd);

/* Whether `status` is that of the file that the descriptor was opened on. */
bool kept_fd_is_of(const struct kept_fd *kept, const struct stat *status);

/* Returns the descriptor, or -1 if its number has been closed or now belongs to another file. */
int kept_fd_get(const struct kept_fd *kept);

/* Closes the descriptor, unless its number now belongs to another file. */
void kept_fd_close(struct kept_fd *kept);
