/* The limits of this process's control group. */
#pragma once

#include <stdint.h>

/*
 * Returns how many CPUs' worth of time the group may use, rounded up; or UINT32_MAX if there is no
 * limit. The tightest limit of the group and its ancestors counts. `root` is a prefix for the paths
 * /proc and /sys.
 */
uint32_t cgroup_cpu_quota(const char *root);

/*
 * Returns the tightest memory limit of the group and its ancestors, in bytes; or UINT64_MAX if
 * there is none. `root` is a prefix for the paths /proc and /sys.
 */
uint64_t cgroup_memory_limit(const char *root);
