#include "daemon/modules/static_tls.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/base/util.h"

#define TUNABLES "GLIBC_TUNABLES"

/*
 * This variable saves the user's own tunables. Its presence shows that the daemon's are in force.
 */
#define USERS_TUNABLES "WSD_" TUNABLES

char **static_tls_environment(char *extra)
{
    static char *ours, *users;
    const char *old = getenv(TUNABLES);
    if (!ours && (asprintf(&users, USERS_TUNABLES "=%s", old ? old : "") < 0 ||
                  asprintf(&ours, TUNABLES "=glibc.rtld.optional_static_tls=%d%s%s",
                           STATIC_TLS_SIZE, old ? ":" : "", old ? old : "") < 0))
        return NULL;

    size_t count = 0;
    while (environ[count])
        count++;
    char **copy = calloc(count + 4, sizeof *copy), **end = copy;
    if (!copy)
        return NULL;
    *end++ = ours;
    *end++ = users;
    if (extra)
        *end++ = extra;
    for (size_t i = 0; i < count; i++)
        if (strncmp(environ[i], TUNABLES "=", strlen(TUNABLES "=")) != 0)
            *end++ = environ[i];
    return copy;
}

void static_tls_reserve(char **argv)
{
    const char *users = getenv(USERS_TUNABLES);
    if (users) {
        if (*users)
            setenv(TUNABLES, users, true);
        else
            unsetenv(TUNABLES);
        unsetenv(USERS_TUNABLES);
        return;
    }
    /*
     * Execute the program by its real path, so that the process keeps its name. If that fails, the
     * daemon goes on with less static TLS.
     */
    char program[PATH_MAX] = { 0 };
    CLEANUP(freep) char **environment = static_tls_environment(NULL);
    if (environment && readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        execve(program, argv, environment);
}
