/* What the kernel says of a process or a thread, in its stat file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* It is all zeros for a process that the caller cannot see. */
struct process_state {
    uint64_t start_time; /* With the id, this names one process for as long as the machine is up. */
    bool is_stopped;     /* By a signal, as after Ctrl-Z, and not by a debugger. */
    int nice;
};

struct process_state process_read(pid_t pid);

/* Whether the process that started at this time is known to be gone. */
bool process_has_ended(pid_t pid, uint64_t start_time);

/* Returns the state of one of this process's threads as proc(5) writes it, such as 'R'; or 0. */
char process_thread_state(pid_t tid);
