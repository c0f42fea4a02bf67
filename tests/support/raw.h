/* A client that speaks wsd.proto itself, and so can say what libwsclient never would. */
#pragma once

#include "proto/wire/dial.h"
#include "tests/support/fixture.h"

#define CHECK_REFUSED(reply, expected, words)                                                      \
    raw_check_refused((reply), (expected), (words), __FILE__, __LINE__)

/* Connected, and closed when the test ends. The second has also said Hello. */
struct dial *raw_connect(const char *socket);
struct dial *raw_greet(const char *socket, uint64_t features);

void raw_send(struct dial *raw, Wsd__Request *request, int fd);
void raw_send_bytes(struct dial *raw, const void *bytes, size_t size);

/* Replies last until the test ends. NULL: the daemon has closed the connection. */
const Wsd__Reply *raw_receive(struct dial *raw);
const Wsd__Reply *raw_call(struct dial *raw, Wsd__Request *request, int fd);
void raw_check_refused(const Wsd__Reply *reply, int status, const char *words, const char *file,
                       int line);

const Wsd__Reply *raw_add_buffer(struct dial *raw, int fd, uint64_t size, bool readonly);

/* Gives the daemon a new tally, mapped until the test ends. */
struct tally *raw_add_tally(struct dial *raw, uint64_t *buffer_id);
const Wsd__Module *raw_load(struct dial *raw, const char *path);
uint64_t raw_resolve(struct dial *raw, const char *name);

/* Once the daemon has finished starting, and with one more connection, which stays open. */
unsigned raw_count_daemon_files(const struct daemon *daemon);

void *raw_map(int fd, size_t size);
