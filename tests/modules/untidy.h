/* What the tests agree on with the C++ module that leaves things behind in its process. */
#pragma once

/* The argument of "leave_thread": what the thread goes on doing once the job has ended. */
enum leftover {
    LEFTOVER_SLEEPING,    /* It is joinable, and nobody joins it. */
    LEFTOVER_ALLOCATING,  /* It spends most of its time inside malloc(). */
    LEFTOVER_WAITING,     /* Four threads wait on one condition for ever. */
    LEFTOVER_WRITING,     /* A detached std::thread keeps writing to the job's range. */
    LEFTOVER_MASKED,      /* It has blocked every signal, and has a small stack. */
    LEFTOVER_JOINED_LATE, /* A static object's destructor joins it. */
    LEFTOVER_ENDING,      /* It has returned, and a destructor of its thread_local never does. */
    LEFTOVER_READING,     /* It holds the lock of a stream, and the next such job flushes all. */
    LEFTOVER_HARMLESS_COUNT,

    /* The job waits for these, which never end well. */
    LEFTOVER_CRASHING = LEFTOVER_HARMLESS_COUNT,
    LEFTOVER_EXITING,
};

/* "use_thread_data" keeps this much in each thread that runs it. */
#define UNTIDY_WORKSPACE_SIZE (2 << 20)
