/* The limits of this process's control group. */
#pragma once

#include <stdint.h>

/*
 * How many CPUs' worth of time the tightest of it and its ancestors allows, rounded up; or
 * UINT32_MAX. `root` goes before /proc and /sys.
 */
uint32_t cgroup_cpu_quota(const char *root);

/* The same for its limit on memory, in bytes; or UINT64_MAX. */
uint64_t cgroup_memory_limit(const char *root);
