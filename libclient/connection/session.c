#include "libclient/connection/session.h"

#include "common/base/sanitizer.h"

static uint64_t new_serial(void)
{
    static _Atomic uint64_t last;
    return atomic_fetch_add(&last, 1) + 1;
}

int session_new(struct dial *dial, struct session **out, struct error *error)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return fail_memory(error);
    const Wsd__Welcome *welcome = dial ? dial->greeting->welcome : NULL;
    session->references = 1;
    session->serial = new_serial();
    session->workers = welcome ? welcome->workers : 1;
    session->max_jobs = welcome && welcome->max_jobs ? welcome->max_jobs : JOB_MAX_PLACE;
    session->abilities = welcome ? welcome->abilities : 0;
    connection_init(&session->connection, dial);

    const int r = welcome && welcome->features & WSD__FEATURE__FEATURE_RING
                      ? ring_init(&session->ring, &session->connection, error)
                      : 0;
    if (r < 0)
        session_unref(session);
    else
        *out = session;
    return r;
}

struct session *session_ref(struct session *session)
{
    session->references++;
    return session;
}

void session_unref(struct session *session)
{
    sanitizer_release(session);
    if (!session || --session->references)
        return;
    sanitizer_acquire(session);
    connection_deinit(&session->connection);
    ring_deinit(&session->ring);
    free(session);
}

/* The session's memory is leaked, since the parent's other threads may have been changing it. */
void session_disown(struct session *session)
{
    kept_fd_close(&session->connection.socket);
    connection_init(&session->connection, NULL);
    session->ring.pool_status = NULL;
    session->ring.channel = NULL;
    session->references = 1;
    session->serial = new_serial();
}
