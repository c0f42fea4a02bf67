#include "daemon/config/configuration.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "common/base/util.h"
#include "proto/wire/paths.h"

#define FILE_NAME     "wsd/wsd.conf"
#define MAX_FILE_SIZE (1 << 20)

struct reading {
    char *rest; /* The text that is still to be read, or NULL at its end. */
    int line, failed_line;
    struct settings *settings;
    struct error *error;
};

int configuration_find(struct configuration *configuration, const char *named, bool is_system,
                       struct error *error)
{
    char *path = configuration->path;
    /* The path is made absolute, because a daemon that detaches changes its working directory. */
    CLEANUP(freep) char *here = getcwd(NULL, 0);
    const char *folder = paths_getenv("XDG_CONFIG_HOME"), *home = paths_getenv("HOME");
    int length = 0;
    configuration->is_required = named;
    if (named && named[0] != '/' && here)
        length = snprintf(path, PATH_MAX, "%s/%s", here, named);
    else if (named)
        length = snprintf(path, PATH_MAX, "%s", named);
    else if (is_system || folder)
        length = snprintf(path, PATH_MAX, "%s/" FILE_NAME, is_system ? SYSCONFDIR : folder);
    else if (home)
        length = snprintf(path, PATH_MAX, "%s/.config/" FILE_NAME, home);
    return length < PATH_MAX ? 0
                             : fail(error, -ENAMETOOLONG, "the configuration's path is too long");
}

int configuration_override(struct configuration *configuration, const char *name, const char *value,
                           struct error *error)
{
    const int r = settings_set(&(struct settings){ 0 }, name, value, error);
    if (r < 0)
        return r;
    size_t i = 0;
    while (i < configuration->override_count && strcmp(configuration->overrides[i].name, name) != 0)
        i++;
    configuration->overrides[i].name = name;
    configuration->overrides[i].value = value;
    configuration->override_count = MAX(configuration->override_count, i + 1);
    return 0;
}

/*
 * Gives inih the next line, without its indentation or its comment. inih would take an indented
 * line to continue the previous value, and a # comment after a value to be part of that value.
 */
static char *next_line(char *out, int size, void *context)
{
    struct reading *reading = context;
    if (!reading->rest || reading->failed_line)
        return NULL;
    char *line = strsep(&reading->rest, "\n");
    reading->line++;
    line += strspn(line, " \t");
    size_t length = strcspn(line, "#;");
    while (length && strchr(" \t\r", line[length - 1]))
        length--;
    if (snprintf(out, (size_t)size, "%.*s", (int)length, line) < size)
        return out;
    error_format(reading->error, "the line is over the limit of %d bytes", size - 1);
    reading->failed_line = reading->line;
    return NULL;
}

/* Returns a copy of the text without the spaces and the quotes around it, or NULL. */
static char *unquote(const char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    const bool is_quoted = length >= 2 && strchr("\"'", *text) && text[length - 1] == *text;
    return strndup(text + is_quoted, length - (is_quoted ? 2 : 0));
}

static int set_in_section(const struct reading *reading, const char *section, const char *name,
                          const char *value)
{
    if (!*section || strcasecmp(section, "wsd") == 0)
        return settings_set(reading->settings, name, value, reading->error);
    const size_t word = strlen("user");
    if (strncasecmp(section, "user", word) != 0 || !isblank((unsigned char)section[word]))
        return fail(reading->error, -EINVAL,
                    "'%s' is in [%s], but the only sections are [wsd] and [user NAME]", name,
                    section);
    CLEANUP(freep) char *user = unquote(section + word);
    return user ? settings_set_for_user(reading->settings, user, name, value, reading->error)
                : fail_memory(reading->error);
}

static int take_setting(void *context, const char *section, const char *name, const char *value)
{
    struct reading *reading = context;
    CLEANUP(freep) char *bare_section = unquote(section);
    CLEANUP(freep) char *bare = unquote(value);
    const int r = bare_section && bare ? set_in_section(reading, bare_section, name, bare)
                                       : fail_memory(reading->error);
    reading->failed_line = r < 0 ? reading->line : 0;
    return r == 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): next_line() cuts the text into lines. */
static int parse(const char *path, char *text, struct settings *settings, struct error *error)
{
    struct reading reading = { .rest = text, .settings = settings, .error = error };
    int line = ini_parse_stream(next_line, &reading, take_setting, &reading);
    if (line && line != reading.failed_line)
        error_format(error, "expected 'name = value', or a comment that begins with #");
    line = line ? line : reading.failed_line;
    if (line)
        error_prefix(error, "%s:%d: ", path, line);
    return line ? -EINVAL : 0;
}

static int read_file(const char *path, struct settings *settings, struct error *error)
{
    /* Non-blocking, in case the path names a FIFO. */
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    CLEANUP(freep) char *text = fd < 0 ? NULL : calloc(1, MAX_FILE_SIZE + 2);
    const ssize_t size = text ? read(fd, text, MAX_FILE_SIZE + 1) : -1;
    if (size < 0)
        return fail_errno(error, "cannot read %s: %m; check the path and its permissions", path);
    if (size > MAX_FILE_SIZE)
        return fail(error, -EFBIG, "%s is over the limit of 1 MiB; is it the right file?", path);
    if (strlen(text) != (size_t)size)
        return fail(error, -EINVAL, "%s has zero bytes in it; save it as UTF-8, not UTF-16", path);
    return parse(path, text, settings, error);
}

int configuration_read(const struct configuration *configuration, struct settings *out,
                       struct error *error)
{
    struct settings settings = configuration->defaults;
    /*
     * An optional file that is out of reach counts as absent, because su and sudo can leave $HOME
     * pointing at another user's folder.
     */
    const bool has_file = configuration->is_required || access(configuration->path, F_OK) == 0;
    int r = has_file ? read_file(configuration->path, &settings, error) : 0;
    for (size_t i = 0; r == 0 && i < configuration->override_count; i++)
        r = settings_set(&settings, configuration->overrides[i].name,
                         configuration->overrides[i].value, error);
    if (r == 0)
        *out = settings;
    return r;
}
