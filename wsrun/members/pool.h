/* The process's struct member_pool. It connects to the daemon only when a team first needs it. */
#pragma once

#include "wsrun/members/member.h"

struct member_pool *pool_get(void);

/* Connects, and starts the watchdog, unless that has been done. */
void pool_start(struct member_pool *pool);

/* Whether any thread is in a region that has several members. */
bool pool_has_region(void);

/*
 * Ends the runtime's own threads if the main thread has exited and no group is left, since they
 * would keep the process alive.
 */
void pool_stop_if_orphaned(void);

/* Abandons the pool in a child of fork(), which has none of its threads. */
void pool_forget(void);
