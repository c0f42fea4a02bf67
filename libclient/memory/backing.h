/*
 * The file behind a region, which the library must be able to send to any later daemon. Normally it
 * keeps a descriptor. Once half of the process's descriptors are in use, it keeps a mapped file's
 * path instead, so that the number of mapped files is not bound by the limit on descriptors.
 */
#pragma once

#include "common/base/descriptor.h"
#include "common/base/error.h"

struct backing {
    struct kept_fd file; /* Its device and inode stay valid even if it has no descriptor. */
    char *path;          /* NULL while there is a descriptor. */
};

#define BACKING_NONE ((struct backing){ .file = KEPT_FD_NONE })

/* Gives up the descriptor for the path, if descriptors are short and the path leads to the file. */
void backing_spare_descriptor(struct backing *backing, bool readonly);

/*
 * Returns a descriptor of the file, or a negative errno. If it had to open the file, it also puts
 * the descriptor in *opened, for the caller to close.
 */
int backing_open(const struct backing *backing, bool readonly, int *opened, struct error *error);

void backing_close(struct backing *backing);
