/*
 * What wsgzip and its module agree on. The input is deflated in blocks, each primed with the bytes
 * just before it and ended on a byte boundary, so that written one after another they are one
 * stream.
 */
#pragma once

#include <stdint.h>

#define BLOCK_SIZE  131072
#define WINDOW_BITS 15
#define WINDOW_SIZE (1 << WINDOW_BITS)

/* An item of the foreach, cut short after its last byte. The job's argument is the level. */
struct block {
    uint64_t window_size; /* How many of the bytes are from before the block. */
    uint8_t bytes[WINDOW_SIZE + BLOCK_SIZE];
};

/* What is emitted for it, cut short likewise. */
struct packed_block {
    uint32_t input_size;
    uint32_t input_crc;
    uint8_t bytes[WINDOW_SIZE + BLOCK_SIZE + 1024]; /* Room for what deflate can only store. */
};
