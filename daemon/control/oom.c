#include "daemon/control/oom.h"

#include <fcntl.h>
#include <stdio.h>

#include "daemon/control/cgroup.h"
#include "proto/util.h"

#define PROTECTED    (-900)
#define KILLED_FIRST 1000

/* Buffers count as large from this part of the memory on. */
#define LARGE_PARTS 16

static uint64_t large_bytes = UINT64_MAX;

static int open_adjustment(pid_t pid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    return open(pid == getpid() ? "/proc/self/oom_score_adj" : path, O_RDWR | O_CLOEXEC);
}

static int read_adjustment(int fd)
{
    char text[16] = "";
    return pread(fd, text, sizeof text - 1, 0) > 0 ? (int)strtol(text, NULL, 10) : 0;
}

static bool write_adjustment(int fd, int adjustment)
{
    return dprintf(fd, "%d", adjustment) > 0;
}

void oom_protect_daemon(void)
{
    CLEANUP(closep) const int fd = open_adjustment(getpid());
    if (read_adjustment(fd) <= PROTECTED || write_adjustment(fd, PROTECTED))
        return;
    const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    large_bytes = MIN(memory, cgroup_memory_limit("")) / LARGE_PARTS;
}

void oom_mark_client(struct oom_mark *mark, pid_t pid, uint64_t mapped_bytes)
{
    const bool is_large = mapped_bytes >= large_bytes;
    if (!pid || is_large == mark->is_raised)
        return;
    CLEANUP(closep) const int fd = open_adjustment(pid);
    const int adjustment = read_adjustment(fd);
    mark->is_raised = is_large;
    if (is_large)
        mark->own_adjustment = adjustment;
    /* A client that has lowered its score, or changed it since, keeps what it chose. */
    if (is_large ? adjustment >= 0 : adjustment == KILLED_FIRST)
        write_adjustment(fd, is_large ? KILLED_FIRST : mark->own_adjustment);
}
