/*
 * setlocale() for modules. The C library's would change every client's locale, so this one changes
 * only that of the module that calls it.
 */
#pragma once

#include "daemon/faults/module_env.h"

/* A list of the locales that a module has chosen. Old ones stay, as threads may still use them. */
struct chosen_locale;

/* Does setlocale() for the module that this thread is running. `chosen` is that module's list. */
char *locale_choose(struct chosen_locale **chosen, int category, const char *name);

void locale_free_all(struct chosen_locale *chosen);
