#include "daemon/clients/peer.h"

/* Whether `group` was among the peer's supplementary groups when it connected. */
static bool has_supplementary_group(int socket, gid_t group)
{
    socklen_t size = 0;
    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    CLEANUP(freep) gid_t *groups = size ? malloc(size) : NULL;
    if (!groups || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        if (groups[i] == group)
            return true;
    return false;
}

static struct known_user *find_or_add(struct list *users, uid_t uid, const struct limits *limits)
{
    list_for_each(struct known_user, known, users, link)
        if (known->uid == uid)
            return known;
    struct known_user *known = malloc(sizeof *known);
    if (known) {
        *known = (struct known_user){ .user.quota.limits = limits, .uid = uid };
        list_append(users, &known->link);
    }
    return known;
}

int peer_init(struct peer *peer, int socket, gid_t trusted_group, struct list *users,
              const struct limits *limits)
{
    struct ucred who;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){ sizeof who }) < 0)
        return negative_errno();
    struct known_user *known = find_or_add(users, who.uid, limits);
    if (!known)
        return -ENOMEM;
    known->references++;
    const bool is_operator = who.uid == 0 || who.uid == geteuid();
    *peer = (struct peer){
        who,
        known,
        is_operator,
        is_operator || who.gid == trusted_group || has_supplementary_group(socket, trusted_group),
    };
    return 0;
}

void peer_deinit(struct peer *peer)
{
    if (--peer->known->references)
        return;
    list_unlink(&peer->known->link);
    free(peer->known);
}
