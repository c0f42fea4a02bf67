/*
 * What wsgzip and its module agree on. A file is deflated in blocks, each primed with the input
 * just before it and ended on a byte boundary, so that written one after another they are a single
 * stream.
 */
#pragma once

#include <stdint.h>

#define BLOCK_SIZE 131072

struct packed_block {
    uint32_t input_size;
    uint32_t input_crc;
    uint32_t size;
    uint8_t bytes[BLOCK_SIZE + 1024]; /* Room for input that deflate can only store. */
};

/* Index i of a job packs block first_block + i of range 0, the file, into item i of range 1. */
struct deflate_args {
    uint64_t first_block;
    int64_t level;
};

/* Even an empty file has one, which ends the stream. */
static inline uint64_t block_count(uint64_t file_size)
{
    return file_size ? (file_size - 1) / BLOCK_SIZE + 1 : 1;
}
