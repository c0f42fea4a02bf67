#include "wsrun/members/niceness.h"

#include <dirent.h>
#include <string.h>
#include <sys/resource.h>

#include "common/base/util.h"
#include "proto/wire/dial.h"
#include "proto/wire/paths.h"

#define BATCH_NICENESS 19

static bool is_batch(void)
{
    const char *priority = paths_getenv("WSD_PRIORITY");
    return priority && strcmp(priority, "batch") == 0;
}

void niceness_apply(void)
{
    DIR *threads = is_batch() ? opendir("/proc/self/task") : NULL;
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            setpriority(PRIO_PROCESS, (id_t)strtoul(entry->d_name, NULL, 10), BATCH_NICENESS);
    if (threads)
        closedir(threads);
}

/* A process that may have to start a daemon waits until it has connected. */
__attribute__((constructor)) static void apply_if_there_is_a_daemon(void)
{
    const int saved_errno = errno;
    char path[PATH_MAX];
    if (is_batch() &&
        (dial_named_socket(NULL) || access(SYSTEM_SOCKET_PATH, W_OK) == 0 ||
         (paths_user_socket(false, path, &(struct error){ 0 }) == 0 && access(path, W_OK) == 0)))
        niceness_apply();
    errno = saved_errno;
}
