#include "daemon/control/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "proto/util.h"

/* Adds the file's text to `text`. One that cannot be read is as good as empty. */
static void append_file(const char *folder, const char *name, char *text, size_t size)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const size_t used = strlen(text);
    const ssize_t length = fd < 0 ? 0 : read(fd, text + used, size - used - 1);
    text[used + (size_t)MAX(length, 0)] = '\0';
}

/* Version 2 has the quota and the period in one file, and version 1 in two. */
static uint32_t quota_in(const char *folder)
{
    char text[128] = "", *rest;
    append_file(folder, "cpu.max", text, sizeof text);
    append_file(folder, "cpu.cfs_quota_us", text, sizeof text);
    append_file(folder, "cpu.cfs_period_us", text, sizeof text);
    const long long quota = strtoll(text, &rest, 10), period = strtoll(rest, NULL, 10);
    if (quota <= 0 || period <= 0) /* "max", or -1. */
        return UINT32_MAX;
    return (uint32_t)MIN(divide_up((uint64_t)quota, (uint64_t)period), UINT32_MAX);
}

/* In a container the group itself may be what is mounted, so the walk includes the top. */
static uint32_t tightest_quota(const char *root, const char *mount, char *group)
{
    uint32_t quota = UINT32_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s%s%s", root, mount, group);
        const uint32_t own = quota_in(folder);
        quota = MIN(quota, own);
    }
    return quota;
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

uint32_t cgroup_cpu_quota(const char *root)
{
    char text[4 * PATH_MAX] = "", *rest = text;
    append_file(root, "proc/self/cgroup", text, sizeof text);
    uint32_t quota = UINT32_MAX;
    for (char *line; (line = strsep(&rest, "\n"));) { /* NUMBER:CONTROLLERS:GROUP */
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        const char *mount = !*controllers            ? "/sys/fs/cgroup"
                            : lists_cpu(controllers) ? "/sys/fs/cgroup/cpu"
                                                     : NULL;
        const uint32_t own = mount ? tightest_quota(root, mount, line) : UINT32_MAX;
        quota = MIN(quota, own);
    }
    return quota;
}
