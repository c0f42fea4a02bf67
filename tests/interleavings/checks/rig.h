/*
 * A pool and one client, joined by a real channel and pool status. The socket, and what becomes of
 * a job between its admission and its end, are stand-ins. The thread that opens it is the control
 * thread.
 */
#pragma once

#include "daemon/clients/client.h"
#include "libclient/connection/session.h"
#include "tests/interleavings/model/model.h"

#define CALLERS       2
#define MAX_CALLS     8
#define MAX_DOORBELLS 32

struct rig {
    struct pool pool;
    struct workers workers;
    struct clients clients;
    struct client client;
    struct user user;
    struct session session;

    /* Set these before the callers start. */
    int quorum; /* No job ends until this many have begun. */
    void (*call)(struct slot *slot);

    pthread_t callers[CALLERS];
    /* The socket. */
    struct doorbell {
        _Atomic bool is_sent;
        enum rank rank;
        uint32_t seat;
    } doorbells[MAX_DOORBELLS];
    int answered;
    bool has_joined;
    /* Whoever works on a seat writes its entry, so two users at once are a data race. */
    int seat_users[2];

    /* Tallies. */
    int offers, begun, sent, events, hung_up, has_left;
    int owners[MAX_CALLS];
};

extern struct rig *rig;

/* For the control thread. */
void rig_open(uint32_t seat_count);
void rig_start_callers(void);
void rig_answer_doorbells(void);
void rig_serve_callers(void); /* Until they have all ended. */
void rig_join_callers(void);
void rig_close(void);

/* For a caller. The first offers a job, notifies, and returns the job's number for the others. */
int rig_offer(struct slot *slot, uint32_t skipped);
bool rig_withdraw(struct slot *slot, int number);
void rig_await(struct slot *slot, int number);
