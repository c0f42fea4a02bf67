/*
 * Steering the kernel's choice when memory runs out. The daemon maps every client's buffers, so it
 * would look like the largest process, and killing it would free none of them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Zeroed, the client's score is its own. */
struct oom_mark {
    bool is_raised;
    int own_adjustment;
};

/* Lowers the daemon's score, if it has the privilege. */
void oom_protect_daemon(void);

/*
 * A daemon that could not do so raises the score of a client whose buffers are a large part of the
 * memory, and puts it back when they no longer are. `pid` is 0 if the daemon cannot see the client.
 */
void oom_mark_client(struct oom_mark *mark, pid_t pid, uint64_t mapped_bytes);
