/* What the launcher can tell from a command's file, before it runs it. */
#pragma once

#include <stdbool.h>

struct verdict {
    const char *reason; /* Why the program cannot join the pool, or NULL. */
    /* Whether preloading the runtime would harm it. Otherwise its children may still join. */
    bool rejects_runtime;
};

/* Looks for the command as execvp() would. A file that cannot be read gives no reason. */
struct verdict command_inspect(const char *command, const char *runtime);
