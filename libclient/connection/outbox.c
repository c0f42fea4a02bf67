#include "libclient/connection/outbox.h"

#include <fcntl.h>

#include "common/base/descriptor.h"

struct frame {
    struct list link;
    struct wire_writer writer;
    struct kept_fd attachment; /* A descriptor to send with the frame's first byte. */
};

static void frame_free(struct frame *frame)
{
    list_unlink(&frame->link);
    wire_writer_deinit(&frame->writer);
    kept_fd_close(&frame->attachment);
    free(frame);
}

void outbox_init(struct outbox *outbox)
{
    *outbox = (struct outbox){ 0 };
    list_init(&outbox->frames);
}

void outbox_clear(struct outbox *outbox)
{
    list_for_each(struct frame, frame, &outbox->frames, link)
        frame_free(frame);
}

int outbox_add(struct outbox *outbox, Wsd__Request *request, int fd)
{
    struct frame *frame = calloc(1, sizeof *frame);
    if (!frame)
        return -ENOMEM;
    list_append(&outbox->frames, &frame->link);
    if (fd >= 0)
        WIRE_SET(request, fd_count, 1);
    const int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int r =
        fd >= 0 && copy < 0 ? negative_errno() : wire_queue(&frame->writer, &request->base);
    frame->attachment = kept_fd_take(copy);
    if (r < 0)
        frame_free(frame);
    else
        outbox->queued++;
    return r;
}

int outbox_flush(struct outbox *outbox, int socket)
{
    list_for_each(struct frame, frame, &outbox->frames, link) {
        const bool has_fd = frame->attachment.number >= 0 && !frame->writer.bytes.start;
        const int r =
            wire_flush(&frame->writer, socket, &(int){ kept_fd_get(&frame->attachment) }, has_fd);
        if (r < 0)
            return r;
        frame_free(frame);
        outbox->sent++;
    }
    return 0;
}
