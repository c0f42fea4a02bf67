/* The two ways that wsd runs the trees, each compiled in a file of its own. */
#pragma once

#include <ws/module.h>

int tree_by_fork(ws_task *task);
