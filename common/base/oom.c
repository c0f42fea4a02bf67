#include "common/base/oom.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/base/util.h"

#define PATH "/proc/self/oom_score_adj"

int oom_adjustment(void)
{
    char text[16] = "";
    CLEANUP(closep) const int fd = open(PATH, O_RDONLY | O_CLOEXEC);
    return read(fd, text, sizeof text - 1) > 0 ? (int)strtol(text, NULL, 10) : 0;
}

void oom_adjust(int adjustment)
{
    CLEANUP(closep) const int fd = open(PATH, O_WRONLY | O_CLOEXEC);
    dprintf(fd, "%d", adjustment);
}
