/*
 * A module's bytes, copied into a sealed memfd. Both sides load from such a copy, so a file that is
 * rebuilt, even in place, cannot change code that is running.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "proto/error.h"

#define IMAGE_MAX_SIZE (256U << 20)

struct image {
    int fd;
    void *data;
    size_t size;
};

#define IMAGE_INIT ((struct image){ .fd = -1 })

/* -ENOEXEC: the file is not ELF, or not all there. */
int image_copy(struct image *image, int fd, struct error *error);
int image_copy_path(struct image *image, const char *path, struct error *error);
void image_deinit(struct image *image);

bool image_equals(const struct image *a, const struct image *b);
