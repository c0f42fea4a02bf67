#include "daemon/modules/module_locale.h"

#include <langinfo.h>
#include <stdio.h>
#include <string.h>

#include "daemon/modules/shared_locks.h"

#define CATEGORY(name) [name] = #name

static const char *const category_names[] = {
    CATEGORY(LC_CTYPE),     CATEGORY(LC_NUMERIC),     CATEGORY(LC_TIME),
    CATEGORY(LC_COLLATE),   CATEGORY(LC_MONETARY),    CATEGORY(LC_MESSAGES),
    CATEGORY(LC_PAPER),     CATEGORY(LC_NAME),        CATEGORY(LC_ADDRESS),
    CATEGORY(LC_TELEPHONE), CATEGORY(LC_MEASUREMENT), CATEGORY(LC_IDENTIFICATION),
};

struct chosen_locale {
    struct chosen_locale *next;
    locale_t locale;
    char *name; /* As setlocale() gives it for LC_ALL. */
};

static char *name_in(locale_t locale, int category)
{
    return nl_langinfo_l(_NL_LOCALE_NAME(category), locale);
}

/*
 * Returns the locale's name: one name if all categories agree, or else a list that newlocale()
 * accepts. The caller frees it.
 */
static char *whole_name(locale_t locale)
{
    char *list = NULL;
    size_t size;
    bool is_mixed = false;
    FILE *out = open_memstream(&list, &size);
    for (int i = 0; out && i < (int)COUNT_OF(category_names); i++) {
        if (i == LC_ALL)
            continue;
        fprintf(out, "%s%s=%s", i ? ";" : "", category_names[i], name_in(locale, i));
        is_mixed |= strcmp(name_in(locale, i), name_in(locale, LC_CTYPE)) != 0;
    }
    if (!out || fclose(out) != 0 || is_mixed)
        return list;
    free(list);
    return strdup(name_in(locale, LC_CTYPE));
}

/*
 * Returns the list's entry for `locale`, or NULL if out of memory. It takes ownership of `locale`.
 * An entry of the same name is reused, so choosing the same few locales does not grow the list.
 */
static const struct chosen_locale *remember(struct chosen_locale **chosen, locale_t locale)
{
    CLEANUP(freep) char *name = whole_name(locale);
    struct chosen_locale *entry = *chosen;
    while (name && entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    if (name && !entry && (entry = malloc(sizeof *entry))) {
        *entry = (struct chosen_locale){ *chosen, locale, name };
        name = NULL;
        return *chosen = entry;
    }
    freelocale(locale);
    return name ? entry : NULL;
}

/*
 * Returns a new locale that is `old` with one category, or all, set to `name`. If `name` is NULL,
 * returns a copy of `old`.
 */
static locale_t derive(locale_t old, int category, const char *name)
{
    /* LC_ALL needs no base locale, and glibc would leak one if the name is "C". */
    if (name && category == LC_ALL)
        return newlocale(LC_ALL_MASK, name, NULL);
    locale_t copy = duplocale(old ? old : LC_GLOBAL_LOCALE);
    if (!copy || !name)
        return copy;
    locale_t changed = newlocale(1 << category, name, copy);
    if (!changed)
        freelocale(copy);
    return changed;
}

char *locale_choose(struct chosen_locale **chosen, int category, const char *name)
{
    if (category < 0 || category >= (int)COUNT_OF(category_names))
        return NULL;
    struct module_env *module = module_env_current();
    pthread_mutex_lock(modules_mutex());
    locale_t locale = derive(module->locale, category, name);
    const struct chosen_locale *entry = locale ? remember(chosen, locale) : NULL;
    if (entry && name)
        module->locale = entry->locale;
    pthread_mutex_unlock(modules_mutex());
    if (!entry)
        return NULL;
    if (name)
        module_env_reset_locale();
    return category == LC_ALL ? entry->name : name_in(entry->locale, category);
}

void locale_free_all(struct chosen_locale *chosen)
{
    for (struct chosen_locale *next; chosen; chosen = next) {
        next = chosen->next;
        freelocale(chosen->locale);
        free(chosen->name);
        free(chosen);
    }
}
