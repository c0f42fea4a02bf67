#include "common/base/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/base/util.h"

/* Appends the file's contents to `text`. A file that cannot be read counts as empty. */
static void append_file(const char *folder, const char *name, char *text, size_t size)
{
    char path[2 * PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const size_t used = strlen(text);
    const ssize_t length = fd < 0 ? 0 : read(fd, text + used, size - used - 1);
    text[used + (size_t)MAX(length, 0)] = '\0';
}

/*
 * Returns one group's quota in CPUs. cgroup v2 has the quota and the period in one file, and v1 in
 * two.
 */
static uint64_t quota_in(const char *folder)
{
    char text[128] = "", *rest;
    append_file(folder, "cpu.max", text, sizeof text);
    append_file(folder, "cpu.cfs_quota_us", text, sizeof text);
    append_file(folder, "cpu.cfs_period_us", text, sizeof text);
    const long long quota = strtoll(text, &rest, 10), period = strtoll(rest, NULL, 10);
    if (quota <= 0 || period <= 0) /* No limit is written as "max", or as -1. */
        return UINT64_MAX;
    return divide_up((uint64_t)quota, (uint64_t)period);
}

static uint64_t memory_limit_in(const char *folder)
{
    char text[64] = "";
    append_file(folder, "memory.max", text, sizeof text);
    append_file(folder, "memory.limit_in_bytes", text, sizeof text);
    const long long limit = strtoll(text, NULL, 10);
    return limit > 0 ? (uint64_t)limit : UINT64_MAX;
}

/*
 * Returns the tightest limit of `group` and its ancestors, and overwrites `group`. In a container,
 * the group itself may be what is mounted, so the walk includes the mount's top folder.
 */
static uint64_t tightest_above(const char *mount, char *group, uint64_t (*limit_in)(const char *))
{
    uint64_t limit = UINT64_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        char folder[2 * PATH_MAX];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s%s", mount, group);
        const uint64_t own = limit_in(folder);
        limit = MIN(limit, own);
    }
    return limit;
}

static bool lists(char *controllers, const char *wanted)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

static uint64_t tightest(const char *root, const char *controller,
                         uint64_t (*limit_in)(const char *))
{
    char text[4 * PATH_MAX] = "", *rest = text, mount[PATH_MAX];
    append_file(root, "proc/self/cgroup", text, sizeof text);
    uint64_t limit = UINT64_MAX;
    for (char *line; (line = strsep(&rest, "\n"));) { /* NUMBER:CONTROLLERS:GROUP */
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        const bool is_version_2 = line && !*controllers;
        if (!line || !(is_version_2 || lists(controllers, controller)))
            continue;
        snprintf(mount, sizeof mount, "%s/sys/fs/cgroup/%s", root, is_version_2 ? "" : controller);
        const uint64_t own = tightest_above(mount, line, limit_in);
        limit = MIN(limit, own);
    }
    return limit;
}

uint32_t cgroup_cpu_quota(const char *root)
{
    const uint64_t quota = tightest(root, "cpu", quota_in);
    return (uint32_t)MIN(quota, UINT32_MAX);
}

uint64_t cgroup_memory_limit(const char *root)
{
    return tightest(root, "memory", memory_limit_in);
}
