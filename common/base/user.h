/* Users as people name them. */
#pragma once

#include <pwd.h>
#include <stdbool.h>

#include "common/base/text.h"

/* Finds the user with that name or number. A number needs no account. It is not thread-safe. */
static inline bool user_find(const char *text, uid_t *out)
{
    uint64_t number = 0;
    const char *rest = text_read_number(text, &number);
    const struct passwd *account = getpwnam(text);
    *out = account ? account->pw_uid : (uid_t)number;
    return account || (rest && !*rest && number < (uid_t)-1);
}
