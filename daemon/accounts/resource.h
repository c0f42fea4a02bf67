/* The things that a client holds in the daemon, each of which has a limit. */
#pragma once

enum resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_MAPPED_BYTES,
    RESOURCE_BUFFERS,
    RESOURCE_MODULES,
    RESOURCE_JOBS,
    RESOURCE_JOB_BYTES, /* Arguments, results and names. */
    RESOURCE_FOLLOW_UPS,
    RESOURCE_THREADS, /* Threads that wait away from a seat. */
    RESOURCE_COUNT,
};
