/*
 * setlocale() for modules. The C library's would change every client's locale, so this one changes
 * only that of the module that calls it.
 */
#pragma once

#include "daemon/faults/module_env.h"

/* Every locale that a module has chosen. Other threads may still be using an earlier one. */
struct chosen_locale;

/* As setlocale(), for the module that this thread is running. `chosen` is that module's list. */
char *locale_choose(struct chosen_locale **chosen, int category, const char *name);

void locale_free_all(struct chosen_locale *chosen);
