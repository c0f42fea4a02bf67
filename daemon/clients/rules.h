/*
 * What `wsctl set`, `pause` and `resume` have asked for. Each *rule* is about a user, a process or
 * one client, and was made either by an operator or by the user whom it is about. The two kinds are
 * kept apart, so that users can undo their own rules and no others. The table has no pointers,
 * since it outlives a re-execution. All of this is for the control thread.
 */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "proto/module/job_spec.h"

#define MAX_RULES 4096

/* A user; one of that user's processes, if `pid` is set; or a client, if `client` is set. */
struct subject {
    uid_t uid;
    pid_t pid;
    uint64_t start_time; /* The process's, or 0 if that is unknown. */
    uint64_t client;
};

/* A zeroed one imposes nothing. */
struct controls {
    bool has_rank;
    enum rank rank;
    uint32_t max_seats; /* For a user, this is a limit on all of its clients together. */
    bool is_paused;
};

struct rule {
    struct subject subject;
    bool is_operators;
    struct controls controls;
};

struct rules {
    size_t count;
    struct rule items[MAX_RULES];
};

/* Which of a rule's controls to replace, and with what. */
struct change {
    bool is_operators;
    bool sets_rank, sets_max_seats, sets_pause;
    struct controls to;
};

/*
 * Makes a change for the subject. That also clears those controls in the rules about a part of the
 * subject, and an operator's change clears them in the user's own rules. -EDQUOT: too many rules.
 */
int rules_change(struct rules *rules, struct subject subject, const struct change *change,
                 struct error *error);

/*
 * Returns what the operators' rules, or else the user's own, impose on the subject. The narrowest
 * rule with a rank decides that. A user's max_seats is returned only for the user itself.
 */
struct controls rules_find(const struct rules *rules, struct subject subject, bool is_operators);

/* Removes the rules that could apply only to this client, which has gone. */
void rules_forget_client(struct rules *rules, struct subject client);

/* Removes the rules about processes that have ended. */
void rules_prune(struct rules *rules);

/* Makes each rule about a client one about its process, since a new daemon gives out new ids. */
void rules_inherit(struct rules *rules);

static inline bool subject_is_user(struct subject subject)
{
    return !subject.pid && !subject.client;
}

/* Returns the lower of two limits, of which 0 means none. */
static inline uint32_t lower_limit(uint32_t a, uint32_t b)
{
    return a && (!b || a < b) ? a : b;
}
