/* Shared memory: a memfd whose size is sealed, so that no mapping of it can ever fault. */
#pragma once

#include <stddef.h>

#include "proto/error.h"

/* Returns the descriptor of `size` zero bytes, which cost nothing until touched; or -errno. */
int memfd_new(const char *name, size_t size, struct error *error);

/* Maps the first `size` bytes of any file, shared. A child of fork() does not inherit them. */
int memfd_map(int fd, size_t size, int protection, void **out, struct error *error);
