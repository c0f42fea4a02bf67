#include "common/loader/bundle.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "common/base/memfd.h"
#include "common/base/util.h"
#include "common/loader/library_search.h"
#include "common/loader/traits.h"
#include "proto/wire/wire.h"

void bundle_freep(Wsd__Bundle **bundle)
{
    if (*bundle)
        wsd__bundle__free_unpacked(*bundle, NULL);
    *bundle = NULL;
}

static bool set_file(Wsd__SharedObject *object, const char *path)
{
    struct file_identity *identity = calloc(1, sizeof *identity);
    if (!identity)
        return false;
    file_identity_of(path, identity);
    WIRE_SET(object, identity, ((ProtobufCBinaryData){ sizeof *identity, (uint8_t *)identity }));
    return (object->path = strdup(path));
}

static Wsd__SharedObject *append_object(Wsd__Bundle *bundle)
{
    void *objects = reallocarray(bundle->objects, bundle->n_objects + 1, sizeof(void *));
    if (!objects)
        return NULL;
    bundle->objects = objects;
    Wsd__SharedObject *object = malloc(sizeof *object);
    if (object)
        wsd__shared_object__init(bundle->objects[bundle->n_objects++] = object);
    return object;
}

int bundle_add(Wsd__Bundle *bundle, const char *name, const char *path, uint32_t source,
               struct error *error)
{
    if (bundle->n_objects == BUNDLE_MAX_OBJECTS)
        return fail(error, -ENOEXEC, "it needs more libraries than the limit of %d",
                    BUNDLE_MAX_OBJECTS - 1);
    Wsd__SharedObject *object = append_object(bundle);
    if (!object || !(object->name = strdup(name)) || (path && !set_file(object, path)))
        return fail_memory(error);
    WIRE_SET(object, source, source);
    return 0;
}

size_t bundle_find(const Wsd__Bundle *bundle, const char *name)
{
    for (size_t i = 1; i < bundle->n_objects; i++)
        if (strcmp(bundle->objects[i]->name, name) == 0)
            return i;
    return 0;
}

static int check_contents(const Wsd__SharedObject *object, struct error *error)
{
    return image_parse(&(struct image){ 0 }, object->contents.data, object->contents.len, error);
}

static int read_contents(Wsd__SharedObject *object, int fd, struct error *error)
{
    ProtobufCBinaryData contents;
    const int r = image_read_file(fd, IMAGE_MAX_SIZE, &contents.data, &contents.len, error);
    if (r < 0)
        return r;
    WIRE_SET(object, contents, contents);
    return check_contents(object, error);
}

/* Opens the file without blocking, in case the path names a FIFO. */
static int open_object(const char *path, struct error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? fail_errno(error, "cannot open %s: %m", path) : fd;
}

int bundle_copy_object(Wsd__SharedObject *object, struct error *error)
{
    CLEANUP(closep) const int fd = open_object(object->path, error);
    const int r = fd < 0 ? fd : read_contents(object, fd, error);
    if (r == 0) {
        object->source = SOURCE_COPY;
        return 0;
    }
    free(object->contents.data);
    object->contents = (ProtobufCBinaryData){ 0 };
    error_prefix(error, "cannot copy its library %.200s: ", object->path);
    return r == -ENOMEM ? r : -ENOEXEC;
}

int bundle_copy_files(Wsd__Bundle *bundle, struct error *error)
{
    const struct error cause = *error;
    for (size_t i = 1; i < bundle->n_objects; i++) {
        Wsd__SharedObject *object = bundle->objects[i];
        const int r = object->source == SOURCE_FILE ? bundle_copy_object(object, error) : 0;
        if (r < 0) {
            error_prefix(error, "%.250s; and ", cause.text);
            return r;
        }
    }
    return 0;
}

static int bundle_new(int fd, const char *path, Wsd__Bundle **out, struct error *error)
{
    CLEANUP(bundle_freep) Wsd__Bundle *bundle = malloc(sizeof *bundle);
    if (!bundle)
        return fail_memory(error);
    wsd__bundle__init(bundle);
    int r = bundle_add(bundle, "", path, SOURCE_COPY, error);
    if (r == 0)
        r = read_contents(bundle->objects[0], fd, error);
    if (r == 0) {
        *out = bundle;
        bundle = NULL;
    }
    return r;
}

int bundle_from_fd(int fd, Wsd__Bundle **out, struct error *error)
{
    return bundle_new(fd, NULL, out, error);
}

int bundle_from_path(const char *path, Wsd__Bundle **out, struct error *error)
{
    CLEANUP(closep) const int fd = open_object(path, error);
    if (fd < 0)
        return fd;
    CLEANUP(freep) char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char absolute[2 * PATH_MAX];
    snprintf(absolute, sizeof absolute, "%s%s%s", here ? here : "", here ? "/" : "", path);
    return bundle_new(fd, absolute, out, error);
}

int bundle_pack(const Wsd__Bundle *bundle, struct error *error)
{
    const size_t size = wsd__bundle__get_packed_size(bundle);
    if (size > BUNDLE_MAX_SIZE)
        return fail(error, -ENOEXEC, "with its libraries, it is over the limit of %u MiB",
                    BUNDLE_MAX_SIZE >> 20);
    CLEANUP(freep) uint8_t *bytes = malloc(size);
    if (!bytes)
        return fail_memory(error);
    return memfd_from("wsd-bundle", bytes, wsd__bundle__pack(bundle, bytes), error);
}

static int check_object(const Wsd__SharedObject *object, bool is_module, struct error *error)
{
    const bool has_file = object->path && object->path[0] == '/' &&
                          object->identity.len == sizeof(struct file_identity);
    if (!object->name || object->source > (is_module ? SOURCE_COPY : SOURCE_RUNTIME) ||
        (!is_module && object->source != SOURCE_RUNTIME && !has_file))
        return fail(error, -ENOEXEC, "an object of the bundle lacks a name, a source or a file");
    return object->source == SOURCE_COPY ? check_contents(object, error) : 0;
}

int bundle_unpack(int fd, Wsd__Bundle **out, struct error *error)
{
    CLEANUP(freep) uint8_t *bytes = NULL;
    size_t size;
    int r = image_read_file(fd, BUNDLE_MAX_SIZE, &bytes, &size, error);
    if (r < 0)
        return r;
    CLEANUP(bundle_freep) Wsd__Bundle *bundle = wsd__bundle__unpack(NULL, size, bytes);
    if (!bundle || !bundle->n_objects || bundle->n_objects > BUNDLE_MAX_OBJECTS)
        return fail(error, -ENOEXEC, "it is not a Bundle of 1 to %d objects", BUNDLE_MAX_OBJECTS);
    for (size_t i = 0; i < bundle->n_objects; i++)
        if ((r = check_object(bundle->objects[i], i == 0, error)) < 0)
            return r;
    *out = bundle;
    bundle = NULL;
    return 0;
}

/* Parsing cannot fail here, since the contents were checked as they came into the bundle. */
struct image bundle_image(const Wsd__Bundle *bundle, size_t index)
{
    const ProtobufCBinaryData contents = bundle->objects[index]->contents;
    struct image image;
    image_parse(&image, contents.data, contents.len, &(struct error){ 0 });
    return image;
}

uint32_t bundle_traits(const Wsd__Bundle *bundle)
{
    uint32_t traits = 0;
    for (size_t i = 0; i < bundle->n_objects; i++) {
        if (bundle->objects[i]->source != SOURCE_COPY)
            continue;
        const struct image image = bundle_image(bundle, i);
        traits |= traits_of(&image);
    }
    return traits;
}

ProtobufCBinaryData bundle_library_identities(const Wsd__Bundle *bundle)
{
    struct file_identity *room = calloc(bundle->n_objects, sizeof *room);
    ProtobufCBinaryData all = { 0, (uint8_t *)room };
    for (size_t i = 1; all.data && i < bundle->n_objects; i++) {
        const Wsd__SharedObject *object = bundle->objects[i];
        if (object->source == SOURCE_RUNTIME)
            continue;
        memcpy(all.data + all.len, object->identity.data, sizeof(struct file_identity));
        all.len += sizeof(struct file_identity);
    }
    return all;
}

bool bytes_equal(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return a.len == b.len && (!a.len || memcmp(a.data, b.data, a.len) == 0);
}
