/* Frames and requests. Each step is a byte of options, and then what to send. */
#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/visit.h"

enum option {
    DESCRIPTORS = 007, /* An enum descriptors. */
    PIECES = 030,      /* Whole, or cut after 1, 3 or 7 bytes, and then at ever longer stretches. */
    UNFRAMED = 040,    /* No length is put in front. */
    SETTLE = 0100,
    LEAVE_REPLIES = 0200,
};

enum descriptors {
    NO_DESCRIPTOR,
    SEALED,
    UNSEALED,
    WRITE_SEALED,
    PIPE,
    SEALED_AND_PIPE,
    MOST_SEALED,
};

static int open_memfd(int seals)
{
    const int fd = memfd_create("fuzz", MFD_ALLOW_SEALING);
    CHECK(ftruncate(fd, 2L * VISIT_BUFFER_SIZE) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0);
    return fd;
}

static int open_pipe(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    close(ends[1]);
    return ends[0];
}

static unsigned open_descriptors(enum descriptors kind, int fds[static WIRE_MAX_FDS])
{
    unsigned count = 0;
    if (kind == SEALED || kind == SEALED_AND_PIPE)
        fds[count++] = open_memfd(F_SEAL_SHRINK);
    if (kind == UNSEALED || kind == WRITE_SEALED)
        fds[count++] = open_memfd(kind == UNSEALED ? 0 : F_SEAL_SHRINK | F_SEAL_WRITE);
    if (kind == PIPE || kind == SEALED_AND_PIPE)
        fds[count++] = open_pipe();
    while (kind == MOST_SEALED && count < WIRE_MAX_FDS)
        fds[count++] = open_memfd(F_SEAL_SHRINK);
    return count;
}

static void send_in_pieces(struct visit *visit, struct input bytes, uint8_t options)
{
    static const size_t first_sizes[] = { SIZE_MAX, 1, 3, 7 };
    int fds[WIRE_MAX_FDS];
    unsigned fd_count = open_descriptors(bytes.size ? options & DESCRIPTORS : NO_DESCRIPTOR, fds);
    for (size_t size = first_sizes[(options & PIECES) >> 3]; bytes.size; size *= 2) {
        const struct input piece = input_take(&bytes, size);
        visit_send(visit, piece.data, piece.size, fds, fd_count);
        while (fd_count)
            close(fds[--fd_count]);
    }
}

static void take_step(struct visit *visit, struct input step)
{
    const uint8_t options = input_byte(&step);
    const uint32_t length = htole32((uint32_t)step.size);
    CLEANUP(freep) uint8_t *frame = malloc(sizeof length + step.size);
    CHECK(frame);
    memcpy(frame, &length, sizeof length);
    memcpy(frame + sizeof length, step.data, step.size);
    send_in_pieces(visit,
                   options & UNFRAMED ? step : (struct input){ frame, sizeof length + step.size },
                   options);
    if (options & SETTLE)
        visit_settle(visit);
    else if (!(options & LEAVE_REPLIES))
        visit_read_replies(visit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct visit visit;
    visit_begin(&visit);
    for (struct input input = { data, size }; input.size && visit_is_open(&visit);)
        take_step(&visit, input_step(&input));
    visit_end(&visit);
    return 0;
}
