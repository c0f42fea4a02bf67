#include "common/base/process.h"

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

#define STAT_SIZE 1024

/*
 * Reads FOLDER/ID/stat into `text`. The fields follow a name, which is in brackets and may hold any
 * bytes. Returns the closing bracket, or NULL.
 */
static const char *read_stat(const char *folder, pid_t id, char text[static STAT_SIZE])
{
    snprintf(text, STAT_SIZE, "%s/%d/stat", folder, id);
    CLEANUP(closep) const int fd = open(text, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? 0 : read(fd, text, STAT_SIZE - 1);
    text[MAX(length, 0)] = '\0';
    return strrchr(text, ')');
}

char process_thread_state(pid_t tid)
{
    char text[STAT_SIZE];
    const char *name_end = read_stat("/proc/self/task", tid, text);
    if (!name_end || !name_end[1])
        return 0;
    return name_end[2];
}

struct process_state process_read(pid_t pid)
{
    char text[STAT_SIZE];
    struct process_state state = { 0 };
    const char *at = read_stat("/proc", pid, text);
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

/* A read also fails when the caller is short of descriptors, so that alone proves nothing. */
bool process_has_ended(pid_t pid, uint64_t start_time)
{
    const uint64_t found = process_read(pid).start_time;
    return found ? found != start_time : kill(pid, 0) < 0 && errno == ESRCH;
}
