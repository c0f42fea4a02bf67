/*
 * Decides when the daemon should re-execute itself, to be rid of what modules have left in it:
 * retired threads, modules that could not be unloaded, static TLS, and leaks. It waits for a moment
 * when the pool is idle and no client would notice. Only if too much is left, or something is
 * broken, does it drain the pool and re-execute regardless. All of this is for the control thread.
 */
#pragma once

#include "daemon/lifecycle/context.h"

struct reexec_policy {
    uint64_t check_ns;   /* When next to check whether any client would notice. */
    bool is_held_off;    /* A client would notice, so no check is due until some client has gone. */
    uint64_t departures; /* The value of clients.departures at the last check. */
    bool has_leaks;
    uint32_t crashed_threads; /* Crashes of threads that modules and their libraries started. */
    /*
     * Crashes of libraries' threads that no module can be linked to, as fault_count_unguarded()
     * last gave them.
     */
    uint32_t unguarded_crashes;
};

/*
 * Logs each new crash of a thread that a module or a library started, and drops the client to
 * blame. It may begin a drain, after which reexec_policy_is_due() returns true.
 */
void reexec_policy_note_crashes(struct reexec_policy *policy, struct daemon_context *daemon);

/* Returns how many threads have stopped for good. */
uint32_t reexec_policy_count_retired(const struct reexec_policy *policy,
                                     const struct daemon_context *daemon);

/*
 * Whether to re-execute now. If so, this function may have begun the drain. If not, and it wants to
 * be asked again at a certain time, it lowers *deadline_ns to that time.
 */
bool reexec_policy_is_due(struct reexec_policy *policy, struct daemon_context *daemon,
                          uint64_t *deadline_ns);
