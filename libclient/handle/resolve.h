/*
 * Turns a module's path or name into callbacks. The daemon and the library load the same bundle, so
 * both run the same code whatever happens to the files afterwards.
 */
#pragma once

#include "libclient/handle/registration.h"

/* Whether the session's daemon has the module. Needs the client's lock. */
bool module_is_registered(const struct known_module *module, const struct session *session);
/* Loads the module in the daemon, unless it is there. Needs the client's lock, and may drop it. */
int module_register(const struct registration *registration, struct known_module *module,
                    struct error *error);

/* Unloads every module that the client has resolved. */
void modules_forget(ws_client *client);
