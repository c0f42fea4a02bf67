#include "common/loader/library_search.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "common/base/util.h"
#include "common/loader/image.h"

#define CACHE_PATH  "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

/* The layout of ld.so.cache. Names and paths are offsets from the start of this header. */
struct cache {
    char magic[sizeof CACHE_MAGIC - 1];
    uint32_t count, unused[6];
    struct {
        uint32_t flags, name, path, unused;
        uint64_t required_cpu_features;
    } entries[];
};

bool file_identity_of(const char *path, struct file_identity *out)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    *out = (struct file_identity){
        status.st_dev,
        status.st_ino,
        (uint64_t)status.st_size,
        (uint64_t)status.st_ctim.tv_sec * SECOND + (uint64_t)status.st_ctim.tv_nsec,
    };
    return true;
}

/* Whether the file is readable and not for another kind of machine, which ld.so would skip. */
static bool is_candidate(const char *path)
{
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ElfW(Ehdr) header;
    const ssize_t size = fd < 0 ? -1 : read(fd, &header, sizeof header);
    return size >= 0 && (size < (ssize_t)sizeof header || !image_is_foreign(&header));
}

/*
 * Looks for `name` in one folder. Only the folder is resolved: the file may be a symbolic link,
 * which the dynamic loader does not follow for $ORIGIN.
 */
static bool try_folder(const char *folder, const char *name, char out[static PATH_MAX])
{
    CLEANUP(freep) char *absolute = realpath(folder, NULL);
    return absolute && snprintf(out, PATH_MAX, "%s/%s", absolute, name) < PATH_MAX &&
           is_candidate(out);
}

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Skips $NAME or ${NAME}, if the text starts with one of them. */
static bool skip_token(const char **text, const char *name)
{
    const bool has_braces = (*text)[0] == '$' && (*text)[1] == '{';
    const char *start = *text + 1 + has_braces;
    const size_t length = strspn(start, NAME_CHARACTERS);
    if (**text != '$' || length != strlen(name) || strncmp(start, name, length) != 0 ||
        (has_braces && start[length] != '}'))
        return false;
    *text = start + length + has_braces;
    return true;
}

static void write_folder(FILE *out, const char *path)
{
    fwrite(path, 1, MAX((size_t)(strrchr(path, '/') - path), 1), out);
}

/* Returns the C library's path from its "lib" on. $LIB stands for the folder of that path. */
static const char *find_libc(void)
{
    Dl_info libc;
    const char *found =
        dladdr(gnu_get_libc_version(), &libc) ? strstr(libc.dli_fname, "/lib") : NULL;
    return found && strchr(found + 1, '/') ? found + 1 : "lib/";
}

char *library_expand_origin(const char *text, const char *origin)
{
    char *expanded = NULL;
    size_t size;
    FILE *out = open_memstream(&expanded, &size);
    while (out && *text) {
        if (origin && strchr(origin, '/') && skip_token(&text, "ORIGIN"))
            write_folder(out, origin);
        else if (skip_token(&text, "LIB"))
            write_folder(out, find_libc());
        else if (skip_token(&text, "PLATFORM"))
            fputs((const char *)getauxval(AT_PLATFORM), out);
        else
            fputc(*text++, out);
    }
    return out && fclose(out) == 0 ? expanded : NULL;
}

bool library_search_path(const char *name, const char *origin, char out[static PATH_MAX])
{
    CLEANUP(freep) char *path = library_expand_origin(name, origin);
    return path && realpath(path, out);
}

/* An empty entry is skipped, since CMake uses such entries only to pad an rpath. */
bool library_search_folders(const char *name, const char *folders, const char *origin,
                            char out[static PATH_MAX])
{
    CLEANUP(freep) char *list = folders ? strdup(folders) : NULL;
    for (char *rest = list, *entry; (entry = strsep(&rest, ":"));) {
        CLEANUP(freep) char *folder = library_expand_origin(entry, origin);
        if (folder && try_folder(folder, name, out))
            return true;
    }
    return false;
}

bool library_search_cache(const char *name, char out[static PATH_MAX])
{
    CLEANUP(closep) const int fd = open(CACHE_PATH, O_RDONLY | O_CLOEXEC);
    CLEANUP(freep) uint8_t *data = NULL;
    size_t size = 0;
    if (image_read_file(fd, IMAGE_MAX_SIZE, &data, &size, &(struct error){ 0 }) < 0 ||
        size < sizeof(struct cache) || memcmp(data, CACHE_MAGIC, strlen(CACHE_MAGIC)) != 0)
        return false;
    const struct cache *cache = (const void *)data;
    const char *text = (const char *)data;
    const size_t count = MIN(cache->count, (size - sizeof *cache) / sizeof *cache->entries);
    for (size_t i = 0; i < count; i++) {
        const size_t key = cache->entries[i].name, path = cache->entries[i].path;
        if (key < size && path < size && !cache->entries[i].required_cpu_features &&
            strncmp(text + key, name, size - key) == 0 &&
            snprintf(out, PATH_MAX, "%.*s", (int)(size - path), text + path) < PATH_MAX &&
            is_candidate(out))
            return true;
    }
    return false;
}

bool library_is_systems(const char *name, const char *path)
{
    char systems[PATH_MAX];
    struct file_identity a, b;
    return library_search_cache(name, systems) && file_identity_of(systems, &a) &&
           file_identity_of(path, &b) && memcmp(&a, &b, sizeof a) == 0;
}

bool library_search_as(void *handle, const char *name, char out[static PATH_MAX])
{
    Dl_serinfo size;
    if (dlinfo(handle, RTLD_DI_SERINFOSIZE, &size) < 0)
        return false;
    CLEANUP(freep) Dl_serinfo *folders = malloc(MAX(size.dls_size, sizeof size));
    if (!folders)
        return false;
    *folders = size;
    dlinfo(handle, RTLD_DI_SERINFO, folders);
    const Dl_serpath *entries = folders->dls_serpath;
    for (unsigned i = 0; i < size.dls_cnt; i++)
        if (try_folder(entries[i].dls_name, name, out))
            return true;
    return false;
}

bool library_search_defaults(const char *name, char out[static PATH_MAX])
{
    return library_search_as(dlopen(NULL, RTLD_LAZY), name, out);
}

bool library_search_loaded(const char *name, char out[static PATH_MAX])
{
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return false;
    const struct link_map *loaded;
    const bool found =
        dlinfo(handle, RTLD_DI_LINKMAP, &loaded) == 0 && realpath(loaded->l_name, out);
    dlclose(handle);
    return found;
}
