#include "daemon/jobs/board.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "proto/memfd.h"

int board_new(uint32_t seat_count, uint32_t spin_ns, struct board **out, struct error *error)
{
    CLEANUP(closep) int fd = memfd_new("wsd-board", board_size(seat_count), error);
    if (fd < 0)
        return fd;
    void *memory;
    int r = memfd_map(fd, board_size(seat_count), PROT_READ | PROT_WRITE, &memory, error);
    if (r < 0)
        return r;

    struct board *board = memory;
    board->seat_count = seat_count;
    board->spin_ns = spin_ns;
    for (uint32_t cpu = 0; cpu < COUNT_OF(board->seat_of_cpu); cpu++)
        board->seat_of_cpu[cpu] = cpu % seat_count;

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
        munmap(board, board_size(board->seat_count));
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

void board_place(struct board *board, const int *cpus)
{
    for (size_t cpu = 0; cpu < COUNT_OF(board->seat_of_cpu); cpu++)
        board->seat_of_cpu[cpu] = NO_SEAT;
    for (uint32_t seat = 0; seat < board->seat_count; seat++)
        if ((size_t)cpus[seat] < COUNT_OF(board->seat_of_cpu))
            board->seat_of_cpu[cpus[seat]] = seat;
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

    if (state == SEAT_ASLEEP)
        atomic_fetch_add(&board->asleep, 1);
    else if ((before & BOARD_STATE_MASK) == BOARD_ASLEEP)
        atomic_fetch_sub(&board->asleep, 1);
}
