#include "daemon/clients/rules.h"

#include "common/base/process.h"
#include "common/base/util.h"

/* No user can fill the table, and all of them together leave room for the operators. */
#define MAX_OWN_RULES   256
#define MAX_USERS_RULES (MAX_RULES / 4 * 3)

static bool covers(struct subject whole, struct subject part)
{
    return whole.uid == part.uid &&
           (!whole.pid || (whole.pid == part.pid && whole.start_time == part.start_time)) &&
           (!whole.client || whole.client == part.client);
}

/* Whether the rule's max_seats limits the same thing as the subject's does. */
static bool limits_alike(const struct rule *rule, struct subject subject)
{
    return subject_is_user(rule->subject) == subject_is_user(subject);
}

static void remove_if(struct rules *rules,
                      bool (*is_such)(const struct rule *rule, const void *context),
                      const void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < rules->count; i++)
        if (!is_such(&rules->items[i], context))
            rules->items[kept++] = rules->items[i];
    rules->count = kept;
}

static bool imposes_nothing(const struct rule *rule, const void *unused)
{
    (void)unused;
    return !rule->controls.has_rank && !rule->controls.max_seats && !rule->controls.is_paused;
}

static void replace(struct rule *rule, struct subject subject, const struct change *change,
                    struct controls values)
{
    if (change->sets_rank) {
        rule->controls.has_rank = values.has_rank;
        rule->controls.rank = values.rank;
    }
    if (change->sets_max_seats && limits_alike(rule, subject))
        rule->controls.max_seats = values.max_seats;
    if (change->sets_pause)
        rule->controls.is_paused = values.is_paused;
}

/* Returns the subject's own rule, which is added if there is none; or NULL if there is no room. */
static struct rule *find_or_add(struct rules *rules, struct subject subject, bool is_operators)
{
    size_t own = 0;
    for (struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        if (rule->is_operators == is_operators && covers(rule->subject, subject) &&
            covers(subject, rule->subject))
            return rule;
        own += !rule->is_operators && rule->subject.uid == subject.uid;
    }
    if (is_operators ? rules->count == MAX_RULES
                     : rules->count >= MAX_USERS_RULES || own >= MAX_OWN_RULES)
        return NULL;
    rules->items[rules->count] = (struct rule){ .subject = subject, .is_operators = is_operators };
    return &rules->items[rules->count++];
}

int rules_change(struct rules *rules, struct subject subject, const struct change *change,
                 struct error *error)
{
    const bool only_clears = imposes_nothing(&(struct rule){ .controls = change->to }, NULL);
    struct rule *own = only_clears ? NULL : find_or_add(rules, subject, change->is_operators);
    if (!own && !only_clears)
        return fail(error, -EDQUOT,
                    "too many processes and users have controls of their own; undo some, or use "
                    "--user");
    for (struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
        if (covers(subject, rule->subject) && (change->is_operators || !rule->is_operators))
            replace(rule, subject, change, rule == own ? change->to : (struct controls){ 0 });
    remove_if(rules, imposes_nothing, NULL);
    return 0;
}

struct controls rules_find(const struct rules *rules, struct subject subject, bool is_operators)
{
    struct controls found = { 0 };
    const struct rule *ranking = NULL;
    for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        if (rule->is_operators != is_operators || !covers(rule->subject, subject))
            continue;
        if (rule->controls.has_rank && (!ranking || covers(ranking->subject, rule->subject))) {
            ranking = rule;
            found.has_rank = true;
            found.rank = rule->controls.rank;
        }
        if (limits_alike(rule, subject))
            found.max_seats = lower_limit(found.max_seats, rule->controls.max_seats);
        found.is_paused |= rule->controls.is_paused;
    }
    return found;
}

/* Without its start time, a process cannot be told from a later one with the same id. */
static bool is_only_for(const struct rule *rule, const void *client)
{
    return covers(rule->subject, *(const struct subject *)client) &&
           (rule->subject.client || (rule->subject.pid && !rule->subject.start_time));
}

void rules_forget_client(struct rules *rules, struct subject client)
{
    remove_if(rules, is_only_for, &client);
}

static bool has_ended(const struct rule *rule, const void *unused)
{
    (void)unused;
    const struct subject *subject = &rule->subject;
    return subject->start_time && process_has_ended(subject->pid, subject->start_time);
}

void rules_prune(struct rules *rules)
{
    remove_if(rules, has_ended, NULL);
}

static bool lacks_process(const struct rule *rule, const void *unused)
{
    (void)unused;
    return !subject_is_user(rule->subject) && !rule->subject.start_time;
}

void rules_inherit(struct rules *rules)
{
    remove_if(rules, lacks_process, NULL);
    for (size_t i = 0; i < rules->count; i++)
        rules->items[i].subject.client = 0;
}
