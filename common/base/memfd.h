/* Shared memory: a memfd whose size is sealed, so that no mapping of it can ever fault. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* Returns the descriptor of `size` zero bytes, which cost nothing until touched; or -errno. */
int memfd_new(const char *name, size_t size, struct error *error);

/*
 * These two create a memfd and then give it its size, for a memfd whose size depends on its
 * descriptor's number. The first returns the descriptor, or -errno. The second takes an ordinary
 * file too, which cannot be sealed.
 */
int memfd_new_empty(const char *name, struct error *error);
int memfd_seal_size(int fd, size_t size, struct error *error);

/* Writes all of `data` at `offset`, which must lie within the memfd's size. */
int memfd_write(int fd, size_t offset, const void *data, size_t size, struct error *error);

/* Returns the descriptor of a new memfd that holds a copy of `data`; or -errno. */
int memfd_from(const char *name, const void *data, size_t size, struct error *error);

/*
 * Maps the first `size` bytes of any file, shared. A child of fork() does not inherit the mapping.
 * Core files leave it out too, because dumping a shared mapping allocates each page that it lacks.
 */
int memfd_map(int fd, size_t size, int protection, void **out, struct error *error);
