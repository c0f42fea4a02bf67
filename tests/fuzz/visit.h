/* One input's connection to the host, and what must be true when it has gone. */
#pragma once

#include "daemon/clients/client.h"

#define VISIT_BUFFER_SIZE 8192

struct visit {
    int socket;
    struct wire_reader reader;
    struct client *client; /* Good only while the visit is open. */
    uint64_t *buffer;
    size_t fds_before;
};

/* The client has the routines, and `buffer` full of records: as buffer 1 and, read-only, as 2. */
void visit_begin(struct visit *visit);
void visit_end(struct visit *visit);

bool visit_is_open(const struct visit *visit);

/* Sends the bytes, and gives the daemon a turn. */
void visit_send(struct visit *visit, const void *data, size_t size, const int *fds,
                unsigned fd_count);
void visit_request(struct visit *visit, const Wsd__Request *request);
void visit_read_replies(struct visit *visit);

/* Waits until all has been read and answered, and every job has ended or is deferred. */
void visit_settle(struct visit *visit);
