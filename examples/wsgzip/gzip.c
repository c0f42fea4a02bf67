#include "gzip.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#include "block.h"

/* A pipe that is silent this long has all its data so far written out. */
#define PATIENCE_MS 100

#define MEBIBYTE (1 << 20)

struct stream {
    const struct gzip *gzip;
    int input;
    FILE *output;
    int failure; /* An errno, from either. */

    struct block block;
    size_t held;
    enum {
        FLOWING,
        PAUSED,
        FLUSHED,
        ENDED
    } state;

    uint64_t size, expected_size;
    uLong crc;
    bool has_shown_progress;
};

const char *gzip_connect(struct gzip *gzip)
{
    if (ws_connect(NULL, &gzip->client) ||
        ws_resolve(gzip->client, "$ORIGIN/deflate.so", "deflate", &gzip->deflate))
        return ws_last_error();
    return NULL;
}

static int note_failure(struct stream *stream)
{
    stream->failure = errno;
    return -errno;
}

/* Reads until the block is full, or the input pauses or ends. */
static int fill_block(struct stream *stream)
{
    const size_t full = stream->block.window_size + BLOCK_SIZE;
    while (stream->held < full && stream->state != ENDED) {
        struct pollfd readable = { stream->input, POLLIN, 0 };
        if (poll(&readable, 1, stream->state == FLUSHED ? -1 : PATIENCE_MS) == 0) {
            stream->state = PAUSED;
            break;
        }
        const ssize_t size =
            read(stream->input, stream->block.bytes + stream->held, full - stream->held);
        if (size < 0 && errno != EINTR && errno != EAGAIN)
            return note_failure(stream);
        stream->state = size ? FLOWING : ENDED;
        stream->held += (size_t)MAX(size, 0);
    }
    return 0;
}

static int next_block(void *state, ws_range *item)
{
    struct stream *stream = state;
    struct block *block = &stream->block;
    block->window_size = MIN(stream->held, WINDOW_SIZE);
    memmove(block->bytes, block->bytes + stream->held - block->window_size, block->window_size);
    stream->held = block->window_size;

    if (stream->state == FLUSHED && fflush(stream->output) != 0)
        return note_failure(stream);
    const int r = stream->state == PAUSED ? 0 : fill_block(stream);
    if (r < 0)
        return r;
    *item = (ws_range){ .data = block, .size = offsetof(struct block, bytes) + stream->held };
    if (stream->held > block->window_size)
        return 1;
    if (stream->state == ENDED)
        return 0;
    stream->state = FLUSHED;
    return WS_FLUSH;
}

static int put(struct stream *stream, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, stream->output) == size ? 0 : note_failure(stream);
}

static void show_progress(struct stream *stream)
{
    fprintf(stderr, "\r%llu MiB", (unsigned long long)(stream->size / MEBIBYTE));
    if (stream->size <= stream->expected_size)
        fprintf(stderr, ", %d%%", (int)(100 * stream->size / stream->expected_size));
    stream->has_shown_progress = true;
}

static int write_block(void *state, const void *data, size_t size)
{
    struct stream *stream = state;
    const struct packed_block *packed = data;
    const uint64_t before = stream->size;
    stream->crc = crc32_combine(stream->crc, packed->input_crc, packed->input_size);
    stream->size += packed->input_size;
    if (stream->gzip->shows_progress && stream->size / MEBIBYTE != before / MEBIBYTE)
        show_progress(stream);
    return put(stream, packed->bytes, size - offsetof(struct packed_block, bytes));
}

static int write_header(struct stream *stream, time_t modified)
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

/* An empty last block, the checksum, and the size modulo 2^32. */
static int write_trailer(struct stream *stream)
{
    const uint32_t trailer[] = { htole32((uint32_t)stream->crc), htole32((uint32_t)stream->size) };
    if (put(stream, "\3\0", 2) < 0 || put(stream, trailer, sizeof trailer) < 0)
        return -stream->failure;
    return fflush(stream->output) == 0 ? 0 : note_failure(stream);
}

const char *gzip_write(const struct gzip *gzip, int input, const struct stat *status, FILE *output)
{
    const bool is_file = S_ISREG(status->st_mode);
    struct stream stream = { .gzip = gzip, .input = input, .output = output };
    stream.expected_size = is_file ? (uint64_t)status->st_size : 0;
    const ws_job job =
        WS_JOB(.callback = gzip->deflate, .args = &gzip->level, .args_size = sizeof gzip->level,
               .sink = write_block, .sink_state = &stream);

    int r = write_header(&stream, is_file ? status->st_mtime : 0);
    if (r == 0)
        r = ws_parallel_foreach(gzip->client, &job, next_block, &stream);
    if (r == 0)
        r = write_trailer(&stream);
    if (stream.has_shown_progress)
        fputs("\r\033[K", stderr);
    if (stream.failure || r > 0)
        return strerror(stream.failure ? stream.failure : r);
    return r ? ws_last_error() : NULL;
}
