#include "tests/support/raw.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/base/memfd.h"
#include "proto/wire/paths.h"

struct mapping {
    void *data;
    size_t size;
};

static struct error error;

static void close_raw(void *raw)
{
    dial_close(raw);
    free(raw);
}

static struct dial *raw_new(void)
{
    struct dial *raw = malloc(sizeof *raw);
    CHECK(raw);
    *raw = (struct dial){ .socket = -1 };
    test_defer(close_raw, raw);
    return raw;
}

struct dial *raw_connect(const char *socket_path)
{
    struct dial *raw = raw_new();
    struct sockaddr_un address;
    CHECK_EQ(paths_address(socket_path, &address, &error), 0);
    raw->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQ(connect(raw->socket, (struct sockaddr *)&address, sizeof address), 0);
    return raw;
}

struct dial *raw_greet(const char *socket, uint64_t features)
{
    struct dial *raw = raw_new();
    CHECK_EQ(dial_open(raw, socket, features, &error), 0);
    return raw;
}

void raw_send(struct dial *raw, Wsd__Request *request, int fd)
{
    CLEANUP(wire_writer_deinit) struct wire_writer writer = { 0 };
    if (fd >= 0)
        WIRE_SET(request, fd_count, 1);
    CHECK_EQ(wire_queue(&writer, &request->base), 0);
    CHECK_EQ(wire_flush(&writer, raw->socket, &fd, fd >= 0), 0);
}

void raw_send_bytes(struct dial *raw, const void *bytes, size_t size)
{
    CHECK_EQ(send(raw->socket, bytes, size, MSG_NOSIGNAL), size);
}

const Wsd__Reply *raw_receive(struct dial *raw)
{
    Wsd__Reply *reply;
    int r;
    while ((r = wire_next_reply(&raw->reader, &reply, &error)) == -EAGAIN) {
        CHECK_EQ(wire_wait(raw->socket, now_ns() + 60 * SECOND), 0);
        if (wire_receive(&raw->reader, raw->socket, &error) == -ECONNRESET)
            return NULL;
    }
    CHECK_EQ(r, 0);
    test_defer(reply_free, reply);
    return reply;
}

const Wsd__Reply *raw_call(struct dial *raw, Wsd__Request *request, int fd)
{
    raw_send(raw, request, fd);
    const Wsd__Reply *reply = raw_receive(raw);
    CHECK(reply);
    return reply;
}

void raw_check_refused(const Wsd__Reply *reply, int status, const char *words, const char *file,
                       int line)
{
    if (!reply)
        test_fail(file, line, "the connection was closed with no reply");
    test_check_equal(reply->status, status, "the reply's status", file, line);
    test_check_has(reply->message, words, file, line);
}

const Wsd__Reply *raw_add_buffer(struct dial *raw, int fd, uint64_t size, bool readonly)
{
    Wsd__AddBuffer add = WSD__ADD_BUFFER__INIT;
    WIRE_SET(&add, size, size);
    WIRE_SET(&add, readonly, readonly);
    return raw_call(raw, REQUEST(ADD_BUFFER, add_buffer, &add), fd);
}

static void unmap(void *argument)
{
    struct mapping *mapping = argument;
    munmap(mapping->data, mapping->size);
    free(mapping);
}

void *raw_map(int fd, size_t size)
{
    void *data = NULL;
    CHECK_EQ(memfd_map(fd, size, PROT_READ | PROT_WRITE, &data, &error), 0);
    struct mapping *mapping = malloc(sizeof *mapping);
    CHECK(mapping);
    *mapping = (struct mapping){ data, size };
    test_defer(unmap, mapping);
    return data;
}

struct tally *raw_add_tally(struct dial *raw, uint64_t *buffer_id)
{
    CLEANUP(closep) const int fd = memfd_new("tally", sizeof(struct tally), &error);
    const Wsd__Reply *reply = raw_add_buffer(raw, fd, sizeof(struct tally), false);
    CHECK_EQ(reply->status, 0);
    *buffer_id = reply->buffer->id;
    return raw_map(fd, sizeof(struct tally));
}

const Wsd__Module *raw_load(struct dial *raw, const char *path)
{
    CLEANUP(closep) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    Wsd__LoadModule load = WSD__LOAD_MODULE__INIT;
    const Wsd__Reply *reply = raw_call(raw, REQUEST(LOAD_MODULE, load_module, &load), fd);
    CHECK_EQ(reply->status, 0);
    return reply->module;
}

uint64_t raw_resolve(struct dial *raw, const char *name)
{
    const Wsd__Module *module = raw_load(raw, CALLBACKS);
    for (size_t i = 0; i < module->n_callbacks; i++)
        if (strcmp(module->callbacks[i]->name, name) == 0)
            return module->callbacks[i]->id;
    test_fail(__FILE__, __LINE__, "there is no callback '%s'", name);
}

unsigned raw_count_daemon_files(const struct daemon *daemon)
{
    raw_greet(daemon->socket, 0);
    return count_open_files(daemon->pid);
}
