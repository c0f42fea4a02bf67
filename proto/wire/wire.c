#include "proto/wire/wire.h"

#include <endian.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/base/descriptor.h"
#include "common/base/text.h"
#include "common/base/util.h"

#define HEADER_SIZE sizeof(uint32_t)
#define READ_SIZE   4096

/*
 * Parsing may allocate this many times the limit on a frame's size. Without a bound, a frame of
 * tiny fields could make it allocate 90 times its size.
 */
#define UNPACK_FACTOR 32

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(WIRE_MAX_FDS * sizeof(int))];
};

static int bytes_reserve(struct wire_bytes *bytes, size_t size)
{
    if (bytes->capacity - bytes->end >= size)
        return 0;
    const size_t held = bytes->end - bytes->start;
    const size_t capacity = MAX(2 * held + size, READ_SIZE);
    uint8_t *data = malloc(capacity);
    if (!data)
        return -ENOMEM;
    if (held)
        memcpy(data, bytes->data + bytes->start, held);
    free(bytes->data);
    *bytes = (struct wire_bytes){ .data = data, .end = held, .capacity = capacity };
    return 0;
}

/* Drops bytes from the front. An emptied large buffer is freed, so idle connections stay small. */
static void bytes_consume(struct wire_bytes *bytes, size_t size)
{
    bytes->start += size;
    if (bytes->start < bytes->end)
        return;
    bytes->start = bytes->end = 0;
    if (bytes->capacity > READ_SIZE) {
        free(bytes->data);
        *bytes = (struct wire_bytes){ 0 };
    }
}

static void close_fds(struct wire_reader *reader)
{
    while (reader->fd_count)
        close(reader->fds[--reader->fd_count]);
}

void wire_reader_deinit(struct wire_reader *reader)
{
    close_fds(reader);
    free(reader->bytes.data);
    *reader = (struct wire_reader){ 0 };
}

void wire_writer_deinit(struct wire_writer *writer)
{
    free(writer->bytes.data);
    *writer = (struct wire_writer){ 0 };
}

int wire_wait(int socket, uint64_t deadline_ns)
{
    return wire_wait_for(socket, POLLIN, deadline_ns);
}

int wire_wait_for(int socket, short events, uint64_t deadline_ns)
{
    const uint64_t now = now_ns();
    const struct timespec timeout = timespec_of(deadline_ns > now ? deadline_ns - now : 0);
    const int r = ppoll(&(struct pollfd){ .fd = socket, .events = events }, 1, &timeout, NULL);
    if (r < 0)
        return negative_errno();
    return r ? 0 : -ETIMEDOUT;
}

/* Returns whether every descriptor that was sent arrived and had room. */
static bool keep_fds(struct wire_reader *reader, struct msghdr *message)
{
    bool kept_all = !(message->msg_flags & MSG_CTRUNC);
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; i < (part->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
            fd = fd_above_stdio(fd);
            if (fd >= 0 && reader->fd_count < WIRE_MAX_FDS) {
                reader->fds[reader->fd_count++] = fd;
            } else {
                closep(&fd);
                kept_all = false;
            }
        }
    }
    return kept_all;
}

int wire_receive(struct wire_reader *reader, int socket, struct error *error)
{
    struct wire_bytes *bytes = &reader->bytes;
    if (bytes_reserve(bytes, READ_SIZE / 2) < 0)
        return fail_memory(error);

    union control control;
    struct iovec space = { bytes->data + bytes->end, bytes->capacity - bytes->end };
    struct msghdr message = {
        .msg_iov = &space,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN)
        return -EAGAIN;
    if (size <= 0)
        return fail(error, -ECONNRESET, "the connection was closed");

    bytes->end += (size_t)size;
    if (!keep_fds(reader, &message))
        return fail(error, -EMFILE,
                    "descriptors were lost: over %d were sent at once, or the receiver has too "
                    "many files open",
                    WIRE_MAX_FDS);
    return 0;
}

static void *budget_alloc(void *budget, size_t size)
{
    size_t *left = budget;
    if (size > *left)
        return NULL;
    *left -= size;
    return malloc(size);
}

static void budget_free(void *budget, void *pointer)
{
    (void)budget;
    free(pointer);
}

static int next_message(struct wire_reader *reader, const ProtobufCMessageDescriptor *type,
                        uint32_t max_size, ProtobufCMessage **out, struct error *error)
{
    struct wire_bytes *bytes = &reader->bytes;
    const size_t held = bytes->end - bytes->start;
    if (held == 0)
        close_fds(reader); /* No frame claimed the descriptors that are left. */
    if (held < HEADER_SIZE)
        return -EAGAIN;

    uint32_t size;
    memcpy(&size, bytes->data + bytes->start, sizeof size);
    size = le32toh(size);
    if (size > max_size)
        return fail(error, -EMSGSIZE, "a frame of %u bytes is over the limit of %u", size,
                    max_size);
    if (held < HEADER_SIZE + size)
        return -EAGAIN;

    size_t budget = (size_t)UNPACK_FACTOR * max_size;
    ProtobufCAllocator allocator = { budget_alloc, budget_free, &budget };
    *out =
        protobuf_c_message_unpack(type, &allocator, size, bytes->data + bytes->start + HEADER_SIZE);
    bytes_consume(bytes, HEADER_SIZE + size);
    if (!*out)
        return fail(error, -EBADMSG, "a frame is not a valid %s, or has too many fields",
                    type->name);
    return 0;
}

int wire_next_request(struct wire_reader *reader, Wsd__Request **out, struct error *error)
{
    ProtobufCMessage *message = NULL;
    const int r =
        next_message(reader, &wsd__request__descriptor, WIRE_MAX_REQUEST_SIZE, &message, error);
    *out = (Wsd__Request *)message;
    return r;
}

int wire_next_reply(struct wire_reader *reader, Wsd__Reply **out, struct error *error)
{
    ProtobufCMessage *message = NULL;
    const int r =
        next_message(reader, &wsd__reply__descriptor, WIRE_MAX_REPLY_SIZE, &message, error);
    *out = (Wsd__Reply *)message;
    return r;
}

int wire_take_fd(struct wire_reader *reader)
{
    if (reader->fd_count == 0)
        return -1;
    const int fd = reader->fds[0];
    memmove(reader->fds, reader->fds + 1, --reader->fd_count * sizeof fd);
    return fd;
}

int wire_queue(struct wire_writer *writer, const ProtobufCMessage *message)
{
    struct wire_bytes *bytes = &writer->bytes;
    const size_t size = protobuf_c_message_get_packed_size(message);
    if (bytes_reserve(bytes, HEADER_SIZE + size) < 0)
        return -ENOMEM;
    const uint32_t header = htole32((uint32_t)size);
    memcpy(bytes->data + bytes->end, &header, sizeof header);
    protobuf_c_message_pack(message, bytes->data + bytes->end + HEADER_SIZE);
    bytes->end += HEADER_SIZE + size;
    return 0;
}

int wire_flush(struct wire_writer *writer, int socket, const int *fds, unsigned fd_count)
{
    struct wire_bytes *bytes = &writer->bytes;
    while (wire_unsent(writer)) {
        union control control = { .space = { 0 } };
        struct iovec unsent = { bytes->data + bytes->start, bytes->end - bytes->start };
        struct msghdr message = { .msg_iov = &unsent, .msg_iovlen = 1 };
        if (fd_count) {
            control.header.cmsg_level = SOL_SOCKET;
            control.header.cmsg_type = SCM_RIGHTS;
            control.header.cmsg_len = CMSG_LEN(fd_count * sizeof *fds);
            memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof *fds);
            message.msg_control = &control;
            message.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
        }
        const ssize_t size = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (size < 0 && errno == EINTR)
            continue;
        if (size < 0)
            return errno == EPIPE ? -ECONNRESET : negative_errno();
        fd_count = 0;
        bytes_consume(bytes, (size_t)size);
    }
    return 0;
}

void wire_set_failure(Wsd__Reply *reply, int status, const char *message,
                      char space[static ERROR_TEXT_SIZE])
{
    WIRE_SET(reply, status, status);
    reply->message = text_printable(space, ERROR_TEXT_SIZE, message);
}
