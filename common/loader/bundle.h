/*
 * A module together with the libraries that it needs, as the process that asked for it finds them.
 * A bundle is a message of wsd.proto, whose first object is the module. The client sends it to the
 * daemon and both load it, so both run the same code whatever the daemon can see of the files.
 *
 * Each library has one of three sources:
 * - A *copy* belongs to one client, like the module. That is the rule for the module's own
 *   libraries, which it finds through its rpath or $LD_LIBRARY_PATH.
 * - A *file* is loaded in place, once for all clients. That is for the system's libraries, and for
 *   those too large to copy. They are copied after all if the daemon has another file there, or if
 *   the module replaces one of their functions.
 * - The *runtime* is the C and C++ libraries of the process that loads the bundle.
 */
#pragma once

#include "common/loader/image.h"
#include "proto/wsd.pb-c.h"

#define BUNDLE_MAX_OBJECTS 256
#define BUNDLE_MAX_SIZE    (1U << 30)

#define SOURCE_COPY    WSD__OBJECT_SOURCE__OBJECT_SOURCE_COPY
#define SOURCE_FILE    WSD__OBJECT_SOURCE__OBJECT_SOURCE_FILE
#define SOURCE_RUNTIME WSD__OBJECT_SOURCE__OBJECT_SOURCE_RUNTIME

/*
 * These two make a bundle that has only the module. They fail with -ENOEXEC if the file is not a
 * whole shared object.
 */
int bundle_from_fd(int fd, Wsd__Bundle **out, struct error *error);
int bundle_from_path(const char *path, Wsd__Bundle **out, struct error *error);

void bundle_freep(Wsd__Bundle **bundle);

/* Returns a memfd that holds the encoded bundle, or -errno. */
int bundle_pack(const Wsd__Bundle *bundle, struct error *error);
int bundle_unpack(int fd, Wsd__Bundle **out, struct error *error);

/* Appends an object, with the identity of its file. `path` may be NULL. */
int bundle_add(Wsd__Bundle *bundle, const char *name, const char *path, uint32_t source,
               struct error *error);

/* Returns the index of the library of that name, or 0 if there is none. */
size_t bundle_find(const Wsd__Bundle *bundle, const char *name);

/* Reads the object's file into the bundle, and sets its source to SOURCE_COPY. */
int bundle_copy_object(Wsd__SharedObject *object, struct error *error);

/*
 * Turns every library that is a SOURCE_FILE into a copy. Call it after a load has failed with
 * -ESTALE, with that failure's message still in `error`.
 */
int bundle_copy_files(Wsd__Bundle *bundle, struct error *error);

/* Returns a view of an object, which must be a copy. */
struct image bundle_image(const Wsd__Bundle *bundle, size_t index);

/* Returns the union of the traits of the module and of every library that is a copy. */
uint32_t bundle_traits(const Wsd__Bundle *bundle);

/*
 * Returns the identities of the libraries' files, end to end. The caller frees the data, which is
 * NULL if memory ran out.
 */
ProtobufCBinaryData bundle_library_identities(const Wsd__Bundle *bundle);

bool bytes_equal(ProtobufCBinaryData a, ProtobufCBinaryData b);
