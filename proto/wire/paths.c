#include "proto/wire/paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOCKET_NAME "/socket"

const char *paths_getenv(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

int paths_address(const char *path, struct sockaddr_un *out, struct error *error)
{
    *out = (struct sockaddr_un){ .sun_family = AF_UNIX };
    const size_t length = strlen(path);
    if (length == 0)
        return fail(error, -EINVAL, "the socket path is empty");
    if (length >= sizeof out->sun_path)
        return fail(error, -ENAMETOOLONG,
                    "the socket path is too long, at %zu bytes where Linux allows %zu: %s", length,
                    sizeof out->sun_path - 1, path);
    memcpy(out->sun_path, path, length);
    return 0;
}

static bool is_own_folder(const struct stat *status)
{
    return S_ISDIR(status->st_mode) && status->st_uid == geteuid();
}

int paths_user_socket(bool create, char out[static PATH_MAX], struct error *error)
{
    /* su and sudo can leave the variable pointing at another user's folder. */
    const char *runtime = paths_getenv("XDG_RUNTIME_DIR");
    const size_t room = PATH_MAX - sizeof SOCKET_NAME;
    struct stat status;
    if (runtime && runtime[0] == '/' && stat(runtime, &status) == 0 && is_own_folder(&status))
        snprintf(out, room, "%s/wsd", runtime);
    else
        snprintf(out, room, "/tmp/wsd-%u", geteuid());

    int r = 0;
    if (create && mkdir(out, 0700) < 0 && errno != EEXIST)
        r = fail_errno(error, "cannot create %s: %m", out);
    else if (lstat(out, &status) < 0)
        r = fail_errno(error, "cannot use %s: %m", out);
    else if (!is_own_folder(&status) || status.st_mode & (S_IWGRP | S_IWOTH))
        r = fail(error, -EACCES,
                 "%s is not a folder that only this user can write to; remove it, or set "
                 "XDG_RUNTIME_DIR",
                 out);
    memcpy(out + strlen(out), SOCKET_NAME, sizeof SOCKET_NAME);
    return r;
}

bool paths_symbol_folder(char out[static PATH_MAX])
{
    const char *named = paths_getenv("WSD_SYMBOL_DIR");
    char socket[PATH_MAX];
    if (named ? named[0] != '/' : paths_user_socket(true, socket, &(struct error){ 0 }) < 0)
        return false;
    const int length = named ? snprintf(out, PATH_MAX, "%s", named)
                             : snprintf(out, PATH_MAX, "%.*s/symbols",
                                        (int)(strlen(socket) - strlen(SOCKET_NAME)), socket);
    return length < PATH_MAX && (mkdir(out, 0700) == 0 || errno == EEXIST);
}

size_t paths_module_stem(const char *name)
{
    const size_t length = strlen(name);
    return length > 3 && strcmp(name + length - 3, ".so") == 0 ? length - 3 : length;
}

int paths_installed_module(const char *name, char out[static PATH_MAX], struct error *error)
{
    if (!*name || strchr(name, '/'))
        return fail(error, -ENOENT, "'%s' is not the name of an installed module", name);

    const char *folder = paths_getenv("WSD_MODULE_DIR");
    if (snprintf(out, PATH_MAX, "%s/%.*s.so", folder ? folder : MODULEDIR,
                 (int)paths_module_stem(name), name) >= PATH_MAX)
        return fail(error, -ENAMETOOLONG, "the module's name is too long");
    return 0;
}
