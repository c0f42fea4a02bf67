/*
 * The C library changes a process's user or groups by sending a signal to each of its threads. The
 * handler marks the thread pointer's thread as done. On a carrier that would be the wrong one: the
 * member's home would keep its old credentials, and the carrier would be signalled for ever.
 */
#pragma once

/* Wraps that handler, so that it runs with the carrier's own thread pointer. */
void credentials_protect(void);
