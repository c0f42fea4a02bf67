/*
 * The file that a relinked copy is loaded from. perf and core files know a mapping only by its
 * path, and read its symbols later, often after the process has gone. So a copy is best an ordinary
 * file, which stays for a while once it is unloaded. Such files are kept in one folder, from which
 * each load removes the oldest that no process has loaded. A memfd serves where that folder cannot.
 */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/*
 * Both return the descriptor of an empty file, or -errno. They set *path to a path that this
 * process has never loaded, which is for free(). An ordinary file counts as loaded until it is
 * closed.
 */
int copy_file_new(const char *name, size_t size, char **path, struct error *error);
int copy_file_new_in_memory(char **path, struct error *error);
