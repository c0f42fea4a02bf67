/* Starting and stopping a borrower with its threads. */
#pragma once

#include "libclient/borrow/monitor.h"

/* Starts a borrower for the client that `source` stands for. `session` is its present one. */
int borrower_new(const struct session_source *source, struct session *session,
                 struct borrower **out, struct error *error);

/* Gives a new borrower a moment to find the daemon, so that its first job is in the pool too. */
void borrower_await_first_look(struct borrower *borrower);

/* Stops a borrower whose jobs have all ended. Accepts NULL. */
void borrower_free(struct borrower *borrower);

/* Abandons a borrower in a child of fork(), which has none of its threads. Accepts NULL. */
void borrower_disown(struct borrower *borrower);

/* Starts a thread of the library's own, which handles none of the program's signals. */
int borrower_start_thread(pthread_t *out, const char *name, void *(*run)(void *), void *argument);
