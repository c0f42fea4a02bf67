/*
 * The bytes of a shared object, and a checked view of what the dynamic loader will read in them.
 * wsd loads from copies, so a file that is rebuilt, even in place, cannot change running code.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

#define IMAGE_MAX_SIZE (256U << 20)

/* A view of a shared object. Every pointer is into `data`, which is borrowed. */
struct image {
    const uint8_t *data;
    size_t size;
    const ElfW(Ehdr) * header;
    const ElfW(Phdr) * segments;
    const ElfW(Dyn) * dynamic;
    size_t dynamic_count;
    const char *strings; /* The string table, whose last byte is zero. */
    size_t strings_size;
    const ElfW(Sym) * symbols;
    /* Each symbol's version index, or NULL if there is no such table. */
    const ElfW(Half) * versions;
    size_t symbol_count;
};

/* Reads a regular file of at most `limit` bytes into memory. The caller frees *out. */
int image_read_file(int fd, size_t limit, uint8_t **out, size_t *size, struct error *error);

/* Whether this is the header of an ELF file that was built for another kind of machine. */
bool image_is_foreign(const ElfW(Ehdr) * header);

/*
 * Makes a view of the bytes. Returns -ENOEXEC unless they are a whole shared object for this
 * machine.
 */
int image_parse(struct image *image, const uint8_t *data, size_t size, struct error *error);

/* Maps a file, which may be very large, and parses it. Call image_unmap() even on failure. */
int image_map(struct image *image, const char *path, struct error *error);
void image_unmap(struct image *image);

/* Returns the `size` bytes that will be loaded at `address`, or NULL if the file lacks them. */
const void *image_at(const struct image *image, uint64_t address, uint64_t size);

/* Returns the first segment of that type, or NULL. */
const ElfW(Phdr) * image_segment(const struct image *image, uint32_t type);

/* Returns the value of the first dynamic entry with that tag, or 0. */
uint64_t image_tag(const struct image *image, int64_t tag);

/* Returns the string at that offset in the string table, or "" if the offset is out of bounds. */
const char *image_string(const struct image *image, uint64_t offset);

/* Returns the name of the next library that the image needs, or NULL. Start with *position at 0. */
const char *image_next_needed(const struct image *image, size_t *position);
