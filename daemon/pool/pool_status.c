#include "daemon/pool/pool_status.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "common/base/memfd.h"

int pool_status_new(struct pool_status **out, struct error *error)
{
    CLEANUP(closep) int fd = memfd_new("wsd-board", sizeof **out, error);
    if (fd < 0)
        return fd;
    void *memory;
    int r = memfd_map(fd, sizeof **out, PROT_READ | PROT_WRITE, &memory, error);
    if (r < 0)
        return r;

    struct pool_status *status = memory;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) < 0) {
        r = fail_errno(error, "cannot seal shared memory, which needs Linux 5.1: %m");
        pool_status_free(status);
        return r;
    }
    *out = status;
    return take_fd(&fd);
}

void pool_status_free(struct pool_status *status)
{
    if (status)
        munmap(status, sizeof *status);
}

/*
 * Registers control_tid as a robust futex, which the kernel marks when this thread dies. That
 * replaces the C library's robust list, so the thread must use no robust mutex.
 */
void pool_status_open(struct pool_status *status)
{
    static struct robust_list entry;
    static struct robust_list_head head;
    entry.next = &head.list;
    head = (struct robust_list_head){ .list.next = &entry,
                                      .futex_offset = (long)((uintptr_t)&status->control_tid -
                                                             (uintptr_t)&entry) };
    syscall(SYS_set_robust_list, &head, sizeof head);
    atomic_store(&status->control_tid, (uint32_t)gettid());
}

void pool_status_close(struct pool_status *status)
{
    atomic_store(&status->control_tid, 0);
}

void pool_status_place(struct pool_status *status, const struct seat_place *places)
{
    const uint32_t count = status->seat_count;
    uint32_t seats[COUNT_OF(status->seat_of_cpu)];
    for (uint32_t cpu = 0; cpu < COUNT_OF(seats); cpu++)
        seats[cpu] = places ? NO_SEAT : cpu % count;
    for (uint32_t seat = 0; places && seat < count; seat++)
        if ((size_t)places[seat].cpu < COUNT_OF(seats))
            seats[places[seat].cpu] = seat;
    for (uint32_t cpu = 0; cpu < COUNT_OF(seats); cpu++)
        atomic_store_explicit(&status->seat_of_cpu[cpu], seats[cpu], memory_order_relaxed);
    for (uint32_t seat = 0; seat < count; seat++)
        status->seats[seat].cpu = places ? places[seat].cpu : -1;
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE] = { 0 };
    sched_getaffinity(0, sizeof allowed, allowed);
    status->cpu_count = (uint32_t)CPU_COUNT_S(sizeof allowed, allowed);
    status->placement++;
}

void pool_status_announce(struct pool_status *status, uint32_t seat, enum seat_state state)
{
    static const uint32_t shown[] = {
        [SEAT_BUSY] = ACTIVITY_BUSY,
        [SEAT_SEARCHING] = ACTIVITY_SEARCHING,
        [SEAT_ASLEEP] = ACTIVITY_ASLEEP,
    };
    _Atomic uint32_t *word = &status->seats[seat].state;
    /* Relaxed: only the seat's holder writes this word. */
    const uint32_t before = atomic_load_explicit(word, memory_order_relaxed);
    atomic_store(word, ((before | ACTIVITY_MASK) + 1) | shown[state]);

    const uint64_t bit = UINT64_C(1) << seat % 64;
    if (state == SEAT_ASLEEP)
        atomic_fetch_or(&status->sleepers[seat / 64], bit);
    else if ((before & ACTIVITY_MASK) == ACTIVITY_ASLEEP)
        atomic_fetch_and(&status->sleepers[seat / 64], ~bit);
}
