/* wsgzip's module: the part that runs in the pool. */
#define ZLIB_CONST
#include <errno.h>
#include <ws/module.h>
#include <zlib.h>

#include "block.h"

#define MEMORY_LEVEL 8

/* Scratch space, so that a compressor is set up once per worker and not once per block. */
struct compressor {
    bool is_open;
    z_stream stream;
    struct packed_block packed;
};

static void close_compressor(void *scratch)
{
    struct compressor *compressor = scratch;
    if (compressor->is_open)
        deflateEnd(&compressor->stream);
}

static int pack(ws_task *task, struct compressor *compressor, ws_range item)
{
    const struct block *block = item.data;
    const size_t held = item.size - offsetof(struct block, bytes);
    const uint64_t window_size = held <= sizeof block->bytes ? block->window_size : UINT64_MAX;
    if (window_size >= held)
        return EINVAL;
    const uInt size = (uInt)(held - window_size);

    z_stream *stream = &compressor->stream;
    struct packed_block *packed = &compressor->packed;
    deflateReset(stream);
    deflateSetDictionary(stream, block->bytes, (uInt)window_size);
    stream->next_in = block->bytes + window_size;
    stream->avail_in = size;
    stream->next_out = packed->bytes;
    stream->avail_out = sizeof packed->bytes;
    if (deflate(stream, Z_SYNC_FLUSH) != Z_OK || stream->avail_out == 0)
        return ENOBUFS;

    packed->input_size = size;
    packed->input_crc = (uint32_t)crc32(0, block->bytes + window_size, size);
    return -ws_emit(task, packed, (size_t)(stream->next_out - (uint8_t *)packed));
}

static int deflate_blocks(ws_task *task)
{
    struct compressor *compressor = ws_scratch(task, sizeof *compressor, close_compressor);
    if (compressor && !compressor->is_open)
        compressor->is_open =
            deflateInit2(&compressor->stream, *(const int *)ws_args(task), Z_DEFLATED, -WINDOW_BITS,
                         MEMORY_LEVEL, Z_DEFAULT_STRATEGY) == Z_OK;
    int result = compressor && compressor->is_open ? 0 : ENOMEM;
    for (ws_range item; result == 0 && ws_next(task, &item);)
        result = pack(task, compressor, item);
    return result;
}

WS_MODULE({ .name = "deflate", .each = deflate_blocks, .args_size = sizeof(int) });
