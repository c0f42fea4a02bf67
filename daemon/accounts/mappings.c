#include "daemon/accounts/mappings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>

#include "common/base/text.h"
#include "common/base/util.h"
#include "daemon/accounts/incidents.h"

/* A client that holds no more than this many is not the one that is using the mappings up. */
#define FEW_MAPPINGS 64

/*
 * The kernel's limit, and how many mappings are charged. Any thread writes `used`. Both are
 * relaxed, since they order nothing.
 */
static _Atomic uint64_t limit = INT32_MAX, used;

void mappings_read_limit(void)
{
    char text[32] = "";
    uint64_t count;
    CLEANUP(closep) const int fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (read(fd, text, sizeof text - 1) > 0 && text_read_number(text, &count))
        atomic_store_explicit(&limit, count, memory_order_relaxed);
}

uint64_t mappings_limit(void)
{
    return atomic_load_explicit(&limit, memory_order_relaxed);
}

/*
 * The last eighth of the limit is kept for the daemon's own threads and heap. The eighth before it
 * is kept for clients that hold few mappings.
 */
int mappings_charge(uint64_t held, uint64_t count, struct error *error)
{
    const uint64_t most = mappings_limit() / 8 * (held <= FEW_MAPPINGS ? 7 : 6);
    if (atomic_fetch_add_explicit(&used, count, memory_order_relaxed) + count <= most)
        return 0;
    mappings_refund(count);
    incident_note(INCIDENT_MAPPINGS);
    return fail(error, -EDQUOT,
                "the daemon is near the kernel's limit, vm.max_map_count = %" PRIu64
                "; use fewer buffers and modules, or have it raised",
                mappings_limit());
}

void mappings_refund(uint64_t count)
{
    atomic_fetch_sub_explicit(&used, count, memory_order_relaxed);
}
