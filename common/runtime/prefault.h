/*
 * The daemon has yet to map the pages that only the client has used. A write fault maps one, but a
 * read fault maps all that exist around it, and for writing too.
 */
#pragma once

#include "daemon/jobs/job.h"

/* Before a chunk of a loop, for the writable ranges that have an item for each index. */
void prefault_items(const struct job *job, int64_t begin, int64_t end);
