/*
 * Detaches a daemon from the client that started it. The daemon must keep nothing of that client's,
 * and must outlive it.
 */
#pragma once

#include "common/base/error.h"

/*
 * Drops the inherited descriptors, umask and CPU affinity. Call it before anything is opened.
 * Inside a batch system's job, the affinity is only widened to the CPUs of the job's other tasks on
 * this node.
 */
void detach_from_inheritance(void);

/*
 * Forks into the background. The parent exits with success, and the child returns with its output
 * going to a log beside the socket. Call it before any thread is started.
 */
int detach_from_parent(const char *socket_path, struct error *error);
