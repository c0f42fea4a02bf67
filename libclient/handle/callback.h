/* The callbacks that a client has resolved, and the modules that they are from. */
#pragma once

#include <stdatomic.h>
#include <ws/client.h>

#include "common/base/util.h"
#include "libclient/connection/forecast.h"
#include "proto/module/entries.h"
#include "proto/wire/wire.h"

struct known_module {
    struct known_module *next;
    char *name; /* As the user gave it. */
    /* The serial of the last session that the module was loaded in. Under the client's lock. */
    uint64_t session;
    /*
     * The module with its libraries, or NULL if the library lacks the code that the daemon loaded.
     * Once the module is in the client's list, only the thread that is registering it changes this.
     */
    Wsd__Bundle *bundle;
    ProtobufCBinaryData library_identities;
    struct module code; /* The module's code in this process. Empty unless it may run here. */
    struct loaded_object *object; /* What has that code, or NULL. */
    /* How many calls have one of its callbacks, and whether no more may. Under the client's lock.
     */
    uint64_t users;
    bool is_unloaded;
    Wsd__Reply *description;
    struct callback *callbacks;
    size_t callback_count;
};

/* One callback of a module, or a local one. It is kept until the client disconnects. */
struct callback {
    ws_callback_id id;
    struct known_module *module; /* NULL for a local callback. */
    struct routine routine;
    struct forecast forecast;
    /* These two are under the client's lock, and are valid for the session in module->session. */
    uint64_t daemon_id;
    bool may_help;
};
