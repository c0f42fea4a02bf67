/* wsgzip's module: the part that runs in the pool. */
#define ZLIB_CONST
#include <errno.h>
#include <ws/module.h>
#include <zlib.h>

#include "block.h"

#define WINDOW_BITS  15
#define WINDOW_SIZE  (1 << WINDOW_BITS)
#define MEMORY_LEVEL 8

static int pack(z_stream *stream, ws_range file, uint64_t block, struct packed_block *out)
{
    if (block >= block_count(file.size))
        return EINVAL;
    const bool last = block + 1 == block_count(file.size);
    const uint8_t *input = file.size ? (const uint8_t *)file.data + block * BLOCK_SIZE : NULL;
    const uInt size = last ? (uInt)(file.size - block * BLOCK_SIZE) : BLOCK_SIZE;

    deflateReset(stream);
    if (block > 0)
        deflateSetDictionary(stream, input - WINDOW_SIZE, WINDOW_SIZE);
    stream->next_in = input;
    stream->avail_in = size;
    stream->next_out = out->bytes;
    stream->avail_out = sizeof out->bytes;
    const int result = deflate(stream, last ? Z_FINISH : Z_SYNC_FLUSH);
    if (result != (last ? Z_STREAM_END : Z_OK) || stream->avail_out == 0)
        return ENOBUFS;

    out->input_size = size;
    out->input_crc = (uint32_t)crc32(0, input, size);
    out->size = sizeof out->bytes - stream->avail_out;
    return 0;
}

static int deflate_blocks(ws_task *task, int64_t begin, int64_t end)
{
    const struct deflate_args *args = ws_args(task);
    struct packed_block *packed = ws_task_range(task, 1).data;
    z_stream stream = { 0 };
    const int started = deflateInit2(&stream, (int)args->level, Z_DEFLATED, -WINDOW_BITS,
                                     MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    if (started != Z_OK)
        return started == Z_MEM_ERROR ? ENOMEM : EINVAL;
    int result = 0;
    for (int64_t i = begin; i < end && result == 0; i++)
        result = pack(&stream, ws_task_range(task, 0), args->first_block + (uint64_t)i, &packed[i]);
    deflateEnd(&stream);
    return result;
}

WS_MODULE({
    .name = "deflate",
    .loop = deflate_blocks,
    .args_size = sizeof(struct deflate_args),
    .range_count = 2,
    .ranges = { { .readonly = true },
                { .item_size = sizeof(struct packed_block),
                  .align = _Alignof(struct packed_block) } },
});
