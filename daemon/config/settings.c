#include "daemon/config/settings.h"

#include <ctype.h>
#include <grp.h>
#include <inttypes.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/user.h"
#include "common/base/util.h"
#include "common/sched/scheduler.h"

#define GIB    (UINT64_C(1) << 30)
#define DAY_MS 86400000

struct setting {
    const char *name;
    int (*parse)(const struct setting *setting, const char *text, uint64_t *out,
                 struct error *error);
    size_t offset;
    uint64_t initial, least, most;
};

static int parse_count(const struct setting *setting, const char *text, uint64_t *out,
                       struct error *error)
{
    const char *rest = text_read_number(text, out);
    if (!rest || *rest || *out < setting->least || *out > setting->most)
        return fail(error, -EINVAL,
                    "takes a whole number from %" PRIu64 " to %" PRIu64 "%s, not '%s'",
                    setting->least, setting->most,
                    setting->initial < setting->least ? ", or auto" : ", with no unit", text);
    return 0;
}

static int parse_workers(const struct setting *setting, const char *text, uint64_t *out,
                         struct error *error)
{
    *out = 0;
    return strcasecmp(text, "auto") == 0 ? 0 : parse_count(setting, text, out, error);
}

static int parse_cap(const struct setting *setting, const char *text, uint64_t *out,
                     struct error *error)
{
    *out = 0;
    if (strcasecmp(text, "none") == 0 || parse_count(setting, text, out, error) == 0)
        return 0;
    return fail(error, -EINVAL, "takes a whole number from 1 to %" PRIu64 ", or none, not '%s'",
                setting->most, text);
}

static int parse_switch(const struct setting *setting, const char *text, uint64_t *out,
                        struct error *error)
{
    static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };
    (void)setting;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *out = i % 2;
        if (strcasecmp(text, words[i]) == 0)
            return 0;
    }
    return fail(error, -EINVAL, "takes yes or no, not '%s'", text);
}

/* Parses a size in bytes. Prefixes are binary, so K, KB and KiB all mean 1024. */
static int parse_size(const struct setting *setting, const char *text, uint64_t *out,
                      struct error *error)
{
    static const char prefixes[] = "kmgtp";
    const char *rest = text_read_number(text, out);
    unsigned shift = 0;
    if (rest) {
        rest += strspn(rest, " \t");
        const char *prefix = *rest ? strchr(prefixes, tolower((unsigned char)*rest)) : NULL;
        shift = prefix ? 10 * (unsigned)(prefix - prefixes + 1) : 0;
        rest += prefix ? 1 + (tolower((unsigned char)rest[1]) == 'i') : 0;
    }
    if (!rest || (*rest && strcasecmp(rest, "b") != 0) || *out == 0 ||
        *out > setting->most >> shift)
        return fail(error, -EINVAL,
                    "takes a size such as 512MiB or 4G, whole and above 0, not '%s'", text);
    *out <<= shift;
    return 0;
}

static int parse_group(const struct setting *setting, const char *text, uint64_t *out,
                       struct error *error)
{
    const struct group *group = getgrnam(text);
    *out = group ? group->gr_gid : NO_GROUP;
    if (group || !*text || parse_count(setting, text, out, error) == 0)
        return 0;
    return fail(error, -EINVAL, "takes a group's name or number, and there is no group '%s'", text);
}

#define FIELD(field) offsetof(struct settings, field)
#define LIMIT(whose, name, RESOURCE, parse, initial)                                               \
    {                                                                                              \
#whose "-" name, parse, FIELD(whose##_limits[RESOURCE_##RESOURCE]), initial, 1, INT64_MAX  \
    }

static const struct setting known[] = {
    { "workers", parse_workers, FIELD(workers), 0, 1, SCHEDULER_MAX_SEATS },
    { "smt", parse_switch, FIELD(smt), true, 0, 1 },
    { "pin", parse_switch, FIELD(pin), true, 0, 1 },
    { "spin-us", parse_count, FIELD(spin_us), 200, 0, 1000000 },
    { "stack-mib", parse_count, FIELD(stack_mib), 64, 1, 2047 },
    { "idle-exit-s", parse_count, FIELD(idle_exit_s), 0, 0, INT32_MAX },
    { "grace-ms", parse_count, FIELD(grace_ms), 2000, 0, DAY_MS },
    { "drain-ms", parse_count, FIELD(drain_ms), 30000, 0, DAY_MS },
    { "trusted-group", parse_group, FIELD(trusted_group), NO_GROUP, 0, NO_GROUP - 1 },
    { "user-weight", parse_count, FIELD(all_users.weight), 1, 1, 100 },
    { "user-max-workers", parse_cap, FIELD(all_users.max_workers), 0, 1, SCHEDULER_MAX_SEATS },
    LIMIT(user, "connections", CONNECTIONS, parse_count, 4096),
    LIMIT(client, "mapped-bytes", MAPPED_BYTES, parse_size, 4096 * GIB),
    LIMIT(user, "mapped-bytes", MAPPED_BYTES, parse_size, 16384 * GIB),
    LIMIT(client, "buffers", BUFFERS, parse_count, 16384),
    LIMIT(user, "buffers", BUFFERS, parse_count, 32768),
    LIMIT(client, "modules", MODULES, parse_count, 1024),
    LIMIT(user, "modules", MODULES, parse_count, 4096),
    LIMIT(client, "jobs", JOBS, parse_count, 262144),
    LIMIT(user, "jobs", JOBS, parse_count, 1048576),
    LIMIT(client, "job-bytes", JOB_BYTES, parse_size, 2 * GIB),
    LIMIT(user, "job-bytes", JOB_BYTES, parse_size, 8 * GIB),
    LIMIT(client, "follow-ups", FOLLOW_UPS, parse_count, 16777216),
    LIMIT(user, "follow-ups", FOLLOW_UPS, parse_count, 67108864),
    LIMIT(client, "threads", THREADS, parse_count, 256),
    LIMIT(user, "threads", THREADS, parse_count, 1024),
};

static uint64_t *field_of(struct settings *settings, const struct setting *setting)
{
    return (uint64_t *)(void *)((char *)settings + setting->offset);
}

void settings_init(struct settings *settings)
{
    *settings = (struct settings){ .client_limits[RESOURCE_CONNECTIONS] = 1 };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        *field_of(settings, &known[i]) = known[i].initial;
}

const char *settings_name(size_t index)
{
    return index < COUNT_OF(known) ? known[index].name : NULL;
}

static bool is_named(const char *own, const char *name)
{
    while (*own && *own == (*name == '_' ? '-' : tolower((unsigned char)*name)))
        own++, name++;
    return !*own && !*name;
}

int settings_set(struct settings *settings, const char *name, const char *value,
                 struct error *error)
{
    for (const struct setting *setting = known; setting < known + COUNT_OF(known); setting++) {
        if (!is_named(setting->name, name))
            continue;
        uint64_t number;
        const int r = setting->parse(setting, value, &number, error);
        if (r < 0)
            error_prefix(error, "%s ", setting->name);
        else
            *field_of(settings, setting) = number;
        return r;
    }
    return fail(error, -EINVAL, "'%s' is not a setting; `man wsd.conf` lists them", name);
}

static size_t find_user(const struct settings *settings, uid_t uid)
{
    size_t index = 0;
    while (index < settings->user_count && settings->users[index].uid != uid)
        index++;
    return index;
}

/* Each key of a user's section is the setting for all users, without its prefix. */
int settings_set_for_user(struct settings *settings, const char *user, const char *name,
                          const char *value, struct error *error)
{
    uid_t uid;
    if (!user_find(user, &uid))
        return fail(error, -EINVAL, "'%s' is in the section of '%s', but there is no such user",
                    name, user);
    const size_t index = find_user(settings, uid);
    if (index == MAX_USER_SECTIONS)
        return fail(error, -EINVAL, "over %d users have a section", MAX_USER_SECTIONS);
    if (index == settings->user_count)
        settings->users[settings->user_count++] = (struct user_settings){ uid, NOT_SET, NOT_SET };

    for (const struct setting *setting = known; setting < known + COUNT_OF(known); setting++) {
        const size_t offset = setting->offset - FIELD(all_users);
        const char *key = offset < sizeof settings->all_users ? strchr(setting->name, '-') : NULL;
        if (!key || !is_named(key + 1, name))
            continue;
        uint64_t *field = (uint64_t *)(void *)((char *)&settings->users[index] + offset);
        const int r = setting->parse(setting, value, field, error);
        if (r < 0)
            error_prefix(error, "%s ", key + 1);
        return r;
    }
    return fail(error, -EINVAL,
                "a user's section takes weight and max-workers, but not '%s'; put other settings "
                "before it, or under [wsd]",
                name);
}

struct user_settings settings_for_user(const struct settings *settings, uid_t uid)
{
    const size_t index = find_user(settings, uid);
    const struct user_settings *all = &settings->all_users;
    const struct user_settings *own = index < settings->user_count ? &settings->users[index] : all;
    return (struct user_settings){
        uid,
        own->weight == NOT_SET ? all->weight : own->weight,
        own->max_workers == NOT_SET ? all->max_workers : own->max_workers,
    };
}
