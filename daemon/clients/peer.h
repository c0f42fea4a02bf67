/* Who is at the other end of a connection, as the kernel tells it, and how far they are trusted. */
#pragma once

#include <sys/socket.h>

#include "daemon/accounts/account.h"

/* A user who has connections. */
struct known_user {
    struct user user;
    uid_t uid;
    uint64_t references;
    struct list link;
};

struct peer {
    struct ucred credentials;
    struct known_user *known;
    bool is_operator; /* Root or the daemon's user, who may see and cancel others' work. */
    /* An operator or a member of the trusted group, who may load their own code. */
    bool is_trusted;
};

/*
 * Identifies the peer of `socket`, and takes a reference to its user, adding that to `users` if it
 * is new.
 */
int peer_init(struct peer *peer, int socket, gid_t trusted_group, struct list *users,
              const struct limits *limits);
void peer_deinit(struct peer *peer);

static inline bool peer_may_see(const struct peer *peer, uid_t other)
{
    return peer->is_operator || peer->credentials.uid == other;
}
