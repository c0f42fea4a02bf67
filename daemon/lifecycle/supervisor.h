/* What the daemon tells systemd, or whatever else is at $NOTIFY_SOCKET. */
#pragma once

#include <stdint.h>

void supervisor_say_ready(uint32_t workers, const char *unpinned);
void supervisor_say_reloading(void);
void supervisor_say_stopping(void);
void supervisor_say_failed(const char *cause);

/* Returns how often the watchdog must be fed, or 0 if there is no watchdog. */
uint64_t supervisor_feeding_ns(void);
void supervisor_feed_watchdog(void);
