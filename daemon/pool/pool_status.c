#include "daemon/pool/pool_status.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/base/memfd.h"

int board_new(struct board **out, struct error *error)
{
    CLEANUP(closep) int fd = memfd_new("wsd-board", sizeof **out, error);
    if (fd < 0)
        return fd;
    void *memory;
    int r = memfd_map(fd, sizeof **out, PROT_READ | PROT_WRITE, &memory, error);
    if (r < 0)
        return r;

    struct board *board = memory;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) < 0) {
        r = fail_errno(error, "cannot seal shared memory, which needs Linux 5.1: %m");
        board_free(board);
        return r;
    }
    *out = board;
    return take_fd(&fd);
}

void board_free(struct board *board)
{
    if (board)
        munmap(board, sizeof *board);
}

/* This takes the place of the C library's list, so the thread must use no robust mutex. */
void board_open(struct board *board)
{
    static struct robust_list entry;
    static struct robust_list_head head;
    entry.next = &head.list;
    head = (struct robust_list_head){ .list.next = &entry,
                                      .futex_offset =
                                          (long)((uintptr_t)&board->keeper - (uintptr_t)&entry) };
    syscall(SYS_set_robust_list, &head, sizeof head);
    atomic_store(&board->keeper, (uint32_t)gettid());
}

void board_close(struct board *board)
{
    atomic_store(&board->keeper, 0);
}

void board_place(struct board *board, const struct seat_place *places)
{
    const uint32_t count = board->seat_count;
    uint32_t seats[COUNT_OF(board->seat_of_cpu)];
    for (uint32_t cpu = 0; cpu < COUNT_OF(seats); cpu++)
        seats[cpu] = places ? NO_SEAT : cpu % count;
    for (uint32_t seat = 0; places && seat < count; seat++)
        if ((size_t)places[seat].cpu < COUNT_OF(seats))
            seats[places[seat].cpu] = seat;
    for (uint32_t cpu = 0; cpu < COUNT_OF(seats); cpu++)
        atomic_store_explicit(&board->seat_of_cpu[cpu], seats[cpu], memory_order_relaxed);
}

void board_announce(struct board *board, uint32_t seat, enum seat_state state)
{
    static const uint32_t shown[] = {
        [SEAT_BUSY] = BOARD_BUSY,
        [SEAT_SEARCHING] = BOARD_SEARCHING,
        [SEAT_ASLEEP] = BOARD_ASLEEP,
    };
    _Atomic uint32_t *word = &board->seats[seat].state;
    const uint32_t before = atomic_load_explicit(word, memory_order_relaxed); /* Its own write. */
    atomic_store(word, ((before | BOARD_STATE_MASK) + 1) | shown[state]);

    const uint64_t bit = UINT64_C(1) << seat % 64;
    if (state == SEAT_ASLEEP)
        atomic_fetch_or(&board->sleepers[seat / 64], bit);
    else if ((before & BOARD_STATE_MASK) == BOARD_ASLEEP)
        atomic_fetch_and(&board->sleepers[seat / 64], ~bit);
}
