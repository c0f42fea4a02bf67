#include "daemon/faults/lock_waiters.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "common/base/util.h"

/*
 * Wakes the waiters of the private futex that the thread sleeps on, if any. The thread's `syscall`
 * file has the number of the system call that it is in, and then the arguments.
 */
static void wake_if_waiting(int folder, const char *thread)
{
    char path[NAME_MAX + sizeof "/syscall"], text[256] = "", *rest = text;
    snprintf(path, sizeof path, "%s/syscall", thread);
    CLEANUP(closep) const int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (read(fd, text, sizeof text - 1) <= 0 || strtol(text, &rest, 10) != SYS_futex)
        return;
    const uintptr_t word = strtoul(rest, &rest, 16);
    const uint32_t operation = (uint32_t)strtoul(rest, &rest, 16) & ~(uint32_t)FUTEX_CLOCK_REALTIME;
    if (operation == FUTEX_WAIT_PRIVATE || operation == FUTEX_WAIT_BITSET_PRIVATE)
        syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* This uses getdents64(), since opendir() would call malloc(), which takes a lock. */
void lock_waiters_wake(void)
{
    CLEANUP(closep) const int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    alignas(struct dirent64) char entries[4096];
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            if (entry->d_name[0] != '.')
                wake_if_waiting(folder, entry->d_name);
            at += entry->d_reclen;
        }
    }
}
