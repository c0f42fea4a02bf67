/* The three calls of the daemon's that run.sh has the linker divert. */
#include "common/loader/bundle.h"
#include "daemon/clients/peer.h"
#include "tests/fuzz/fuzz.h"

#define WRAPPER(function, ...)                                                                     \
    real_##function(__VA_ARGS__) __asm__("__real_" #function),                                     \
        wrap_##function(__VA_ARGS__) __asm__("__wrap_" #function)

int WRAPPER(getsockopt, int, int, int, void *, socklen_t *);
int WRAPPER(probe_module, const Wsd__Bundle *, struct error *);
void WRAPPER(account_deinit, struct account *);

/* The daemon refuses a connection from its own process, which it takes for a callback's. */
int wrap_getsockopt(int socket, int level, int name, void *value, socklen_t *size)
{
    const int r = real_getsockopt(socket, level, name, value, size);
    if (r == 0 && level == SOL_SOCKET && name == SO_PEERCRED)
        ((struct ucred *)value)->pid = 0;
    return r;
}

/* So no process is started, and nothing is loaded. */
int wrap_probe_module(const Wsd__Bundle *bundle, struct error *error)
{
    (void)bundle;
    return fail(error, -ENOEXEC, "no module passes its trial here");
}

/* A user's quota moves in steps, so only the client's own shows a small leak. */
void wrap_account_deinit(struct account *account)
{
    CHECK(account->drained && !account->jobs_active && !account->open_streams);
    for (const struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++)
        CHECK(!flow->jobs_active && !flow->jobs_deferred && !flow->evicted && !flow->is_watched);
    real_account_deinit(account);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        CHECK(account->quota.used[resource] == 0);
}
