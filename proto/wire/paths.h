/* Where daemons listen, and where installed modules are. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/un.h>

#include "common/base/error.h"

#define SYSTEM_SOCKET_PATH "/run/wsd/socket"

/* Returns an environment variable's value, or NULL if it is unset, empty or not to be trusted. */
const char *paths_getenv(const char *name);

int paths_address(const char *path, struct sockaddr_un *out, struct error *error);

/*
 * Writes the path of the user's socket: $XDG_RUNTIME_DIR/wsd/socket, or else /tmp/wsd-UID/socket.
 * Fails if another user could have planted a socket in its folder. If the folder is missing, it is
 * created given `create`, and otherwise the result is -ENOENT.
 */
int paths_user_socket(bool create, char out[static PATH_MAX], struct error *error);

/*
 * Writes the path of the folder for loaded copies of modules, and creates it: $WSD_SYMBOL_DIR, or
 * else "symbols" beside the user's socket. Returns false if there is none.
 */
bool paths_symbol_folder(char out[static PATH_MAX]);

/* Returns the length of a module's name without the ".so", if it has one. */
size_t paths_module_stem(const char *name);

/* Writes the path of the installed module `name`, which has no slash and may lack the ".so". */
int paths_installed_module(const char *name, char out[static PATH_MAX], struct error *error);
