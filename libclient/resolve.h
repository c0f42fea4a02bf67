/*
 * From a module's path or name to callbacks. The daemon and the caller load the same sealed copy of
 * the file, so both run the same code whatever happens to the file afterwards.
 */
#pragma once

#include "libclient/handle.h"

/* Sees to it that the client's present daemon has the module. Needs the client's lock. */
int module_register(ws_client *client, struct known_module *module, struct error *error);

/* Unloads every module that the client has resolved. */
void modules_forget(ws_client *client);
