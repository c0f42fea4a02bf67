/*
 * When the daemon should execute itself again, to shed what modules have left in it: threads that
 * were retired, modules that could not be unloaded, static TLS, and leaks. It does so as soon as no
 * client would notice. Only if those grow too large does it drain the pool and do so regardless.
 */
#pragma once

#include "daemon/lifecycle/context.h"

struct reexec_policy {
    uint64_t look_ns;    /* When to look next for a moment that nobody would notice. */
    bool is_held_off;    /* A client would notice, so no look is due until one has left. */
    uint64_t departures; /* As commons had them at the last look. */
    bool has_leaks;
    uint32_t crashed_threads; /* Those that modules and their libraries started. */
    uint32_t unguarded_crashes;
};

/* After a fault: logs each crash of a thread that a module started, and closes its client. */
void reexec_policy_note_crashes(struct reexec_policy *policy, struct daemon_context *daemon);

/* How many threads have stopped for good. */
uint32_t reexec_policy_count_retired(const struct reexec_policy *policy,
                                     const struct daemon_context *daemon);

/* Whether to drain and renew now. If not, lowers *deadline_ns to when it should be asked again. */
bool reexec_policy_is_due(struct reexec_policy *policy, struct daemon_context *daemon,
                          uint64_t *deadline_ns);
