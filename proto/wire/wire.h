/*
 * Frames on a Unix stream socket: a 32-bit little-endian length, then that many bytes of protobuf.
 * All passing of descriptors is here. Reading and writing are separate objects, so that different
 * threads can hold them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "proto/wsd.pb-c.h"

#define WIRE_VERSION 1

#define WIRE_MAX_REQUEST_SIZE (1U << 20)
#define WIRE_MAX_REPLY_SIZE   (16U << 20)
#define WIRE_MAX_BATCH        4096 /* The most jobs in one Submit. */
#define WIRE_MAX_FDS          4

/* The uid of a metric's sample that adds up the users who have no samples of their own. */
#define WIRE_OTHER_USERS UINT32_MAX

/* The bytes in [start, end) of an allocation are still to be parsed, or sent. */
struct wire_bytes {
    uint8_t *data;
    size_t start, end, capacity;
};

struct wire_reader {
    struct wire_bytes bytes;
    int fds[WIRE_MAX_FDS];
    unsigned fd_count;
};

struct wire_writer {
    struct wire_bytes bytes;
};

void wire_reader_deinit(struct wire_reader *reader);
void wire_writer_deinit(struct wire_writer *writer);

/* Waits until `socket` can be read. Returns 0, -ETIMEDOUT or -EINTR. */
int wire_wait(int socket, uint64_t deadline_ns);

/* Waits until `socket` has one of poll()'s `events`. Returns 0, -ETIMEDOUT or -EINTR. */
int wire_wait_for(int socket, short events, uint64_t deadline_ns);

/*
 * Receives once, without blocking. Returns -EAGAIN if nothing had come, and -ECONNRESET if the
 * stream has ended.
 */
int wire_receive(struct wire_reader *reader, int socket, struct error *error);

/*
 * These two parse the next frame, or return -EAGAIN if it is not whole yet. After any other
 * failure, the stream cannot be used.
 */
int wire_next_request(struct wire_reader *reader, Wsd__Request **out, struct error *error);
int wire_next_reply(struct wire_reader *reader, Wsd__Reply **out, struct error *error);

/* Returns the oldest descriptor received, which the caller then owns; or -1 if there is none. */
int wire_take_fd(struct wire_reader *reader);

int wire_queue(struct wire_writer *writer, const ProtobufCMessage *message);

/*
 * Sends what is queued, with `fds` attached to its first byte. Returns -EAGAIN if the socket is
 * non-blocking and some is left.
 */
int wire_flush(struct wire_writer *writer, int socket, const int *fds, unsigned fd_count);

static inline size_t wire_unsent(const struct wire_writer *writer)
{
    return writer->bytes.end - writer->bytes.start;
}

static inline void wire_reply_freep(Wsd__Reply **reply)
{
    if (*reply)
        wsd__reply__free_unpacked(*reply, NULL);
}

/* Sets an optional field that is not a pointer. */
#define WIRE_SET(message, field, value) ((message)->has_##field = 1, (message)->field = (value))

/*
 * Sets a reply's status and message. Protobuf's strings must be UTF-8, so the reply points to a
 * printable copy of the message in `space`.
 */
void wire_set_failure(Wsd__Reply *reply, int status, const char *message,
                      char space[static ERROR_TEXT_SIZE]);

/* An absent string reads as an empty one. */
static inline const char *wire_string(const char *field)
{
    return field ? field : "";
}

/* These two make a message with the given body, valid until the end of the enclosing block. */
#define REQUEST(CASE, field, body)                                                                 \
    (&(Wsd__Request){ .base = PROTOBUF_C_MESSAGE_INIT(&wsd__request__descriptor),                  \
                      .body_case = WSD__REQUEST__BODY_##CASE,                                      \
                      .field = (body) })
#define REPLY(CASE, field, body)                                                                   \
    (&(Wsd__Reply){ .base = PROTOBUF_C_MESSAGE_INIT(&wsd__reply__descriptor),                      \
                    .body_case = WSD__REPLY__BODY_##CASE,                                          \
                    .field = (body) })
