/* A daemon that a client started must keep nothing of that client's, and must outlive it. */
#pragma once

#include "common/base/error.h"

/* Before anything is opened: drops inherited descriptors, umask and CPU affinity. Inside a batch
 * system's job, the affinity is only widened to the CPUs of the job's other tasks on this node. */
void detach_from_inheritance(void);

/*
 * Before any thread is started: forks. The parent exits with success, and the child returns with
 * its output going to a log beside the socket.
 */
int detach_from_parent(const char *socket_path, struct error *error);
