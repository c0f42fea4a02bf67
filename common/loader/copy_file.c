#include "common/loader/copy_file.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/base/descriptor.h"
#include "common/base/memfd.h"
#include "common/base/util.h"
#include "common/loader/shared_library.h"
#include "proto/wire/paths.h"

/* A copy's name is this, and then the original's. Nothing else in the folder is ever removed. */
#define PREFIX "wsd-XXXXXX-"
#define PATTERN                                                                                    \
    "wsd-??????"                                                                                   \
    "-*" /* In one piece, it would have a trigraph. */

/* How much is kept, apart from the copies that are loaded. */
#define MOST_FILES 256
#define MOST_BYTES (128 << 20)

/* The folder is swept at most this often. The time of this file in it says when it last was. */
#define SWEEP_S    2
#define STAMP_NAME ".wsd-swept"

struct copy {
    struct timespec time;
    off_t size;
    const char *name;
};

static int is_copy(const struct dirent *entry)
{
    return fnmatch(PATTERN, entry->d_name, 0) == 0;
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct timespec a = ((const struct copy *)left)->time;
    const struct timespec b = ((const struct copy *)right)->time;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec) - (a.tv_sec > b.tv_sec)
                                : (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

/*
 * Returns whether a copy is still loaded. One that is counts as new again, so that it outlasts its
 * process for a while.
 */
static bool renew_if_loaded(int folder, const char *name)
{
    CLEANUP(closep)
    const int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return false;
    futimens(fd, NULL);
    return true;
}

static bool is_sweep_due(int folder)
{
    struct stat status;
    if (fstatat(folder, STAMP_NAME, &status, 0) == 0 &&
        labs(time(NULL) - status.st_mtime) < SWEEP_S)
        return false;
    CLEANUP(closep)
    const int fd = openat(folder, STAMP_NAME, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return futimens(fd, NULL) == 0;
}

static void sweep(int folder)
{
    CLEANUP(freep) struct dirent **entries = NULL;
    const int found = scandirat(folder, ".", &entries, is_copy, NULL);
    CLEANUP(freep) struct copy *copies = found > 0 ? calloc((size_t)found, sizeof *copies) : NULL;
    size_t count = 0;
    struct stat status;
    for (int i = 0; copies && i < found; i++)
        if (fstatat(folder, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            !renew_if_loaded(folder, entries[i]->d_name))
            copies[count++] = (struct copy){ status.st_mtim, status.st_size, entries[i]->d_name };
    if (count)
        qsort(copies, count, sizeof *copies, compare_newest_first);
    off_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        if ((bytes += copies[i].size) > MOST_BYTES || i >= MOST_FILES)
            unlinkat(folder, copies[i].name, 0);
    for (int i = 0; i < found; i++)
        free(entries[i]);
}

/* The folder may be in memory that others need, so no copy takes a large part of what is free. */
static bool make_room(const char *path, size_t size)
{
    CLEANUP(closep) const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && is_sweep_due(folder))
        sweep(folder);
    struct statvfs space;
    return fstatvfs(folder, &space) == 0 && size <= space.f_bavail / 4 * space.f_frsize;
}

int copy_file_new(const char *name, size_t size, char **path, struct error *error)
{
    char folder[PATH_MAX], plain[64];
    snprintf(plain, sizeof plain, "%s", basename(name));
    for (char *at = plain; *at; at++)
        if (!isascii(*at) || !(isalnum(*at) || strchr(".-+", *at)))
            *at = '_';
    if (!paths_symbol_folder(folder) || !make_room(folder, size))
        return fail(error, -ENOSPC, "there is no folder with room for a copy");
    if (asprintf(path, "%s/" PREFIX "%s", folder, plain) < 0) {
        *path = NULL;
        return fail_memory(error);
    }
    const int fd = fd_above_stdio(mkostemps(*path, (int)strlen(plain) + 1, O_CLOEXEC));
    if (fd < 0)
        return fail_errno(error, "cannot create a file in %s: %m", folder);
    flock(fd, LOCK_SH | LOCK_NB);
    return fd;
}

/* The path names the process by its id, because gdb would take /proc/self to mean gdb. */
int copy_file_new_in_memory(char **path, struct error *error)
{
    char pid[16] = { 0 }, link[48];
    if (readlink("/proc/self", pid, sizeof pid - 1) < 0)
        return fail(error, -ENOEXEC, "loading needs /proc to be mounted: %m");
    CLEANUP(closep) int fd = memfd_new_empty("wsd-module", error);
    if (fd < 0)
        return fd;
    snprintf(link, sizeof link, "/proc/%s/fd/%d", pid, fd);
    return (*path = spell_uniquely(link)) ? take_fd(&fd) : fail_memory(error);
}
