#include "gzip.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "block.h"

#define BLOCKS_PER_WORKER 16

/* A job's worth of blocks. The pool fills one while the other is written. */
struct batch {
    struct packed_block *blocks;
    uint64_t count;
    ws_future *future;
};

struct stream {
    const struct gzip *gzip;
    ws_range file;
    uint64_t batch_size;
    uint64_t next_block;
    uLong crc;
    FILE *output;
};

const char *gzip_connect(struct gzip *gzip)
{
    if (ws_connect(NULL, &gzip->client) ||
        ws_resolve(gzip->client, "$ORIGIN/deflate.so", "deflate", &gzip->deflate))
        return ws_last_error();
    return NULL;
}

static const char *start_batch(struct stream *stream, struct batch *batch)
{
    batch->count = MIN(stream->batch_size, block_count(stream->file.size) - stream->next_block);
    if (batch->count == 0)
        return NULL;
    const struct deflate_args args = { stream->next_block, stream->gzip->level };
    const ws_range ranges[] = { stream->file, WS_RANGE(batch->blocks, batch->count) };
    const ws_job job =
        WS_JOB(.callback = stream->gzip->deflate, .end = (int64_t)batch->count, .ranges = ranges,
               .range_count = 2, .args = &args, .args_size = sizeof args);
    stream->next_block += batch->count;
    return ws_submit(stream->gzip->client, &job, &batch->future) ? ws_last_error() : NULL;
}

static const char *put(struct stream *stream, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, stream->output) == size ? NULL : strerror(errno);
}

static const char *write_batch(struct stream *stream, struct batch *batch)
{
    int result;
    while ((result = ws_wait(batch->future, -1)) == -EINTR)
        continue;
    ws_future_free(batch->future);
    batch->future = NULL;
    if (result != 0)
        return result > 0 ? strerror(result) : ws_last_error();

    const char *failure = NULL;
    for (uint64_t i = 0; i < batch->count && !failure; i++) {
        const struct packed_block *block = &batch->blocks[i];
        stream->crc = crc32_combine(stream->crc, block->input_crc, block->input_size);
        failure = put(stream, block->bytes, block->size);
    }
    return failure;
}

static const char *write_blocks(struct stream *stream)
{
    ws_client *client = stream->gzip->client;
    struct batch batches[2] = { 0 };
    const char *failure = NULL;
    for (int i = 0; i < 2 && !failure; i++) {
        batches[i].blocks = ws_alloc(client, stream->batch_size * sizeof(struct packed_block));
        failure = batches[i].blocks ? start_batch(stream, &batches[i]) : ws_last_error();
    }
    for (int i = 0; !failure && batches[i].future; i = !i) {
        failure = write_batch(stream, &batches[i]);
        if (!failure)
            failure = start_batch(stream, &batches[i]);
    }
    /* After a failure a job may still be running. It keeps its buffers until it ends. */
    for (int i = 0; i < 2; i++) {
        ws_future_free(batches[i].future);
        ws_free(client, batches[i].blocks);
    }
    return failure;
}

static const char *write_header(struct stream *stream, time_t modified)
{
    enum {
        DEFLATE = 8,
        UNIX = 3
    };
    uint8_t header[10] = { 0x1f, 0x8b, DEFLATE, [9] = UNIX };
    const uint32_t time = htole32(modified == (uint32_t)modified ? (uint32_t)modified : 0);
    memcpy(&header[4], &time, sizeof time);
    return put(stream, header, sizeof header);
}

/* The size is modulo 2^32, as the format has it. */
static const char *write_trailer(struct stream *stream)
{
    const uint32_t trailer[] = { htole32((uint32_t)stream->crc),
                                 htole32((uint32_t)stream->file.size) };
    const char *failure = put(stream, trailer, sizeof trailer);
    return !failure && fflush(stream->output) ? strerror(errno) : failure;
}

const char *gzip_write(const struct gzip *gzip, int input, time_t modified, FILE *output)
{
    struct stream stream = {
        .gzip = gzip,
        .batch_size = BLOCKS_PER_WORKER * (uint64_t)ws_worker_count(gzip->client),
        .output = output,
    };
    if (ws_map_file(gzip->client, input, &stream.file))
        return ws_last_error();
    const char *failure = write_header(&stream, modified);
    if (!failure)
        failure = write_blocks(&stream);
    if (!failure)
        failure = write_trailer(&stream);
    ws_free(gzip->client, stream.file.data);
    return failure;
}
