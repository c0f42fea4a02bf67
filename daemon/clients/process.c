#include "daemon/clients/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/base/util.h"

/* The numbers that proc(5) gives the fields of the stat file. */
enum {
    FIELD_STATE = 3,
    FIELD_NICE = 19,
    FIELD_START_TIME = 22,
};

/* The fields follow the process's name, which is in brackets and may hold any bytes. */
struct process_state process_read(pid_t pid)
{
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    CLEANUP(closep) const int fd = open(text, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[MAX(length, 0)] = '\0';

    struct process_state state = { 0 };
    const char *at = strrchr(text, ')');
    for (int field = FIELD_STATE; at && field <= FIELD_START_TIME && (at = strchr(at, ' '));
         field++) {
        at++;
        if (field == FIELD_STATE)
            state.is_stopped = *at == 'T';
        else if (field == FIELD_NICE)
            state.nice = (int)strtol(at, NULL, 10);
        else if (field == FIELD_START_TIME)
            state.start_time = strtoull(at, NULL, 10);
    }
    return state;
}

/* A read also fails when the daemon is short of descriptors, so that alone proves nothing. */
bool process_has_ended(pid_t pid, uint64_t start_time)
{
    const uint64_t found = process_read(pid).start_time;
    return found ? found != start_time : kill(pid, 0) < 0 && errno == ESRCH;
}
