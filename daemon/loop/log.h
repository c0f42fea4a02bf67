/*
 * The daemon's log. Each event is one line, whatever bytes a client supplied. It goes to standard
 * error, unless that is the journal, which gets an entry with structured fields instead.
 */
#pragma once

#include <syslog.h>

#include "daemon/accounts/account.h"

/* What an event is about. Either field may be NULL. */
struct log_subject {
    const struct client_identity *client;
    const struct routine *routine;
};

void log_init(void);

void log_event(int priority, struct log_subject subject, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define log_info(...)    log_event(LOG_INFO, (struct log_subject){ 0 }, __VA_ARGS__)
#define log_warning(...) log_event(LOG_WARNING, (struct log_subject){ 0 }, __VA_ARGS__)
#define log_error(...)   log_event(LOG_ERR, (struct log_subject){ 0 }, __VA_ARGS__)
