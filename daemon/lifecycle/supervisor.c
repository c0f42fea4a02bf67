#include "daemon/lifecycle/supervisor.h"

#include <inttypes.h>
#include <stdbool.h>
#include <systemd/sd-daemon.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/util.h"

void supervisor_say_ready(uint32_t workers, const char *unpinned)
{
    sd_notifyf(false, "READY=1\nSTATUS=Workers: %u, %s%s", workers,
               *unpinned ? "not pinned: " : "pinned", unpinned);
}

void supervisor_say_reloading(void)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / MICROSECOND);
}

void supervisor_say_stopping(void)
{
    sd_notify(false, "STOPPING=1\nSTATUS=Finishing the jobs under way");
}

void supervisor_say_failed(const char *cause)
{
    char line[ERROR_TEXT_SIZE];
    sd_notifyf(false, "STATUS=%s", text_printable(line, sizeof line, cause));
}

uint64_t supervisor_feeding_ns(void)
{
    uint64_t limit_us;
    return sd_watchdog_enabled(false, &limit_us) > 0 ? limit_us * MICROSECOND / 3 : 0;
}

void supervisor_feed_watchdog(void)
{
    sd_notify(false, "WATCHDOG=1");
}
