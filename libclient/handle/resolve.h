/*
 * From a module's path or name to callbacks. The daemon and the caller load the same bundle, so
 * both run the same code whatever happens to the files afterwards.
 */
#pragma once

#include "libclient/handle/registration.h"

/* These two need the client's lock. The second sees to it that the daemon has the module. */
bool module_is_registered(const struct known_module *module, const struct session *session);
int module_register(const struct registration *registration, struct known_module *module,
                    struct error *error);

/* Unloads every module that the client has resolved. */
void modules_forget(ws_client *client);
