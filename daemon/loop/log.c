#include "daemon/loop/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "common/base/text.h"

#define LINE_SIZE 2048

struct entry {
    struct iovec fields[9];
    int count;
    char text[2 * LINE_SIZE];
    size_t used;
};

static bool is_journal;

void log_init(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char own[48];
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return;
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    is_journal = strcmp(stream, own) == 0;
}

__attribute__((format(printf, 2, 3))) static void add_field(struct entry *entry, const char *format,
                                                            ...)
{
    char *field = entry->text + entry->used;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(field, sizeof entry->text - entry->used, format, arguments);
    va_end(arguments);
    entry->fields[entry->count++] = (struct iovec){ field, strlen(field) };
    entry->used += strlen(field);
}

static int send_to_journal(int priority, struct log_subject subject, const char *line)
{
    struct entry entry = { 0 };
    add_field(&entry, "MESSAGE=%s", line);
    add_field(&entry, "PRIORITY=%d", priority);
    add_field(&entry, "SYSLOG_IDENTIFIER=wsd");
    if (subject.client) {
        add_field(&entry, "WSD_CLIENT_ID=%" PRIu64, subject.client->id);
        add_field(&entry, "WSD_CLIENT_PID=%d", subject.client->pid);
        add_field(&entry, "WSD_CLIENT_UID=%u", subject.client->uid);
        add_field(&entry, "WSD_CLIENT_NAME=%s", subject.client->name);
    }
    if (subject.routine) {
        char name[512];
        add_field(&entry, "WSD_MODULE=%s", subject.routine->module);
        add_field(&entry, "WSD_CALLBACK=%s",
                  text_printable(name, sizeof name, subject.routine->entry.name));
    }
    return sd_journal_sendv(entry.fields, entry.count);
}

void log_event(int priority, struct log_subject subject, const char *format, ...)
{
    char raw[LINE_SIZE / 2], line[LINE_SIZE];
    const struct client_identity *client = subject.client;
    const int used =
        client ? snprintf(raw, sizeof raw, "client %" PRIu64 " (%s%spid %d): ", client->id,
                          client->name, *client->name ? ", " : "", client->pid)
               : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw + used, sizeof raw - (size_t)used, format, arguments);
    va_end(arguments);
    text_printable(line, sizeof line, raw);
    if (is_journal && send_to_journal(priority, subject, line) >= 0)
        return;
    /* This bypasses stdio, because a crashed callback may hold the lock of stderr. */
    const struct iovec parts[] = { { "wsd: ", 5 }, { line, strlen(line) }, { "\n", 1 } };
    TEMP_FAILURE_RETRY(writev(STDERR_FILENO, parts, COUNT_OF(parts)));
}
