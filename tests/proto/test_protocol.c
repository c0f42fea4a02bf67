/* The socket, spoken to directly: rightly, as a client in another language would, and wrongly. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/base/memfd.h"
#include "proto/shm/layout.h"
#include "proto/wire/paths.h"
#include "tests/support/raw.h"

static Wsd__GetStatus get_status = WSD__GET_STATUS__INIT;
#define STATUS_REQUEST REQUEST(GET_STATUS, get_status, &get_status)

/* A frame with the id 7 and a GetStatus. */
static const uint8_t status_frame[] = { 4, 0, 0, 0, 0x08, 7, 0x42, 0 };

static Wsd__Hello hello_for(uint32_t min_version, uint32_t max_version)
{
    Wsd__Hello hello = WSD__HELLO__INIT;
    WIRE_SET(&hello, min_version, min_version);
    WIRE_SET(&hello, max_version, max_version);
    hello.software = "someclient 9";
    return hello;
}

static void check_others_unharmed(const struct daemon *daemon)
{
    CHECK(sum_is_right(daemon->socket));
    daemon_stop(daemon);
}

TEST(versions_and_features_are_negotiated)
{
    const struct daemon daemon = daemon_start(.workers = 3);
    Wsd__Hello hello = hello_for(1, 5);
    WIRE_SET(&hello, features, ~(uint64_t)WSD__FEATURE__FEATURE_REATTACH);
    WIRE_SET(&hello, ring_layout, LAYOUT_VERSION + 1);
    const Wsd__Reply *reply =
        raw_call(raw_connect(daemon.socket), REQUEST(HELLO, hello, &hello), -1);
    CHECK(reply->welcome->version == 1 && reply->welcome->workers == pool_size(3));
    CHECK(reply->welcome->features == 0 && reply->fd_count == 0);
    hello.ring_layout = LAYOUT_VERSION;
    reply = raw_call(raw_connect(daemon.socket), REQUEST(HELLO, hello, &hello), -1);
    CHECK(reply->welcome->features == WSD__FEATURE__FEATURE_RING && reply->fd_count == 2);

    struct dial *raw = raw_connect(daemon.socket);
    hello = hello_for(2, 5);
    CHECK_REFUSED(raw_call(raw, REQUEST(HELLO, hello, &hello), -1), -EPROTONOSUPPORT,
                  "someclient 9 speaks protocol 2 to 5, and wsd " PACKAGE_VERSION " speaks 1");
    CHECK(!raw_receive(raw));
    CHECK_REFUSED(raw_call(raw_connect(daemon.socket), STATUS_REQUEST, -1), -EPROTO, "Hello");
    check_others_unharmed(&daemon);
}

TEST(the_library_refuses_a_daemon_of_another_version)
{
    struct sockaddr_un address;
    CLEANUP(closep) const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(paths_address("socket", &address, &(struct error){ 0 }) == 0 &&
          bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
          listen(listener, 1) == 0);
    if (process_fork() == 0) {
        Wsd__Welcome welcome = WSD__WELCOME__INIT;
        WIRE_SET(&welcome, version, 9);
        welcome.software = "wsd 9.0";
        Wsd__Reply reply = WSD__REPLY__INIT;
        reply.body_case = WSD__REPLY__BODY_WELCOME;
        reply.welcome = &welcome;
        struct wire_writer writer = { 0 };
        wire_queue(&writer, &reply.base);
        wire_flush(&writer, accept(listener, NULL, NULL), NULL, 0);
        _exit(pause());
    }
    ws_client *client;
    CHECK_FAILS(ws_connect("socket", &client), -EPROTONOSUPPORT,
                "wsd 9.0 speaks protocol 9, and libwsclient " PACKAGE_VERSION " speaks 1");
}

TEST(a_batch_starts_whole_or_not_at_all)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    struct dial *raw = raw_greet(daemon.socket, 0);
    Wsd__Range good = WSD__RANGE__INIT;
    struct tally *tally = raw_add_tally(raw, &good.buffer);
    good.has_buffer = true;
    WIRE_SET(&good, size, sizeof *tally);

    Wsd__Range bad = good, *ranges[] = { &good, &bad };
    Wsd__Job first = WSD__JOB__INIT;
    WIRE_SET(&first, id, 100);
    WIRE_SET(&first, callback, raw_resolve(raw, "tally"));
    WIRE_SET(&first, end, 1000);
    first.ranges = ranges;
    first.n_ranges = 1;
    Wsd__Job second = first, *jobs[] = { &first, &second };
    second.id = 200;
    second.ranges = &ranges[1];
    Wsd__Submit submit = WSD__SUBMIT__INIT;
    submit.jobs = jobs;
    submit.n_jobs = 2;
    Wsd__Request *request = REQUEST(SUBMIT, submit, &submit);

    WIRE_SET(&bad, offset, UINT64_MAX - 7);
    CHECK_REFUSED(raw_call(raw, request, -1), -EINVAL, "job 1: range 0 runs past the end");
    bad = good;
    bad.buffer++;
    CHECK_REFUSED(raw_call(raw, request, -1), -EINVAL, "which this client lacks");
    CHECK_REFUSED(raw_call(raw_greet(daemon.socket, 0), request, -1), -EINVAL, "has no callback");

    bad = good;
    CHECK_EQ(raw_call(raw, request, -1)->status, 0);
    const Wsd__Reply *ends[] = { raw_receive(raw), raw_receive(raw) };
    CHECK(ends[0]->body_case == WSD__REPLY__BODY_COMPLETION && !ends[0]->status &&
          !ends[1]->status);
    CHECK_EQ(ends[0]->id + ends[1]->id, 300);
    CHECK_EQ(tally->sum, 2 * 499500);

    Wsd__RemoveBuffer remove = WSD__REMOVE_BUFFER__INIT;
    WIRE_SET(&remove, id, good.buffer);
    CHECK_EQ(raw_call(raw, REQUEST(REMOVE_BUFFER, remove_buffer, &remove), -1)->status, 0);
    raw_add_tally(raw, &(uint64_t){ 0 });
    CHECK_REFUSED(raw_call(raw, request, -1), -EINVAL, "which this client lacks");
    check_others_unharmed(&daemon);
}

TEST(a_buffer_that_could_fault_is_refused)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    struct dial *raw = raw_greet(daemon.socket, 0);
    CLEANUP(closep) const int unsealed = memfd_create("unsealed", 0);
    CLEANUP(closep) const int sealed = memfd_new("sealed", 4096, &(struct error){ 0 });
    CLEANUP(closep) const int folder = open(".", O_RDONLY);
    CHECK_EQ(ftruncate(unsealed, 4096), 0);
    CHECK_REFUSED(raw_add_buffer(raw, unsealed, 4096, false), -EINVAL, "F_SEAL_SHRINK");
    CHECK_REFUSED(raw_add_buffer(raw, sealed, 4097, false), -EINVAL, "a file that has 4096");
    CHECK_REFUSED(raw_add_buffer(raw, sealed, 0, false), -EINVAL, "0 bytes");
    CHECK_REFUSED(raw_add_buffer(raw, folder, 1, true), -EINVAL, "regular file");
    CHECK_REFUSED(raw_add_buffer(raw, -1, 4096, false), -EBADF, "needs a descriptor");
    CHECK_EQ(raw_add_buffer(raw, sealed, 4096, false)->status, 0);

    Wsd__LoadModule load = WSD__LOAD_MODULE__INIT;
    WIRE_SET(&load, installed, true);
    load.name = "../escape";
    CHECK_REFUSED(raw_call(raw, REQUEST(LOAD_MODULE, load_module, &load), -1), -ENOENT,
                  "not the name");
    check_others_unharmed(&daemon);
}

TEST(odd_frames_are_answered_and_bad_ones_end_their_connection)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    struct dial *raw = raw_greet(daemon.socket, 0);
    for (size_t i = 0; i < sizeof status_frame; i++) {
        raw_send_bytes(raw, &status_frame[i], 1);
        daemon_status(daemon.socket); /* By now it has read that byte, and is not stuck on it. */
    }
    CHECK_EQ(raw_receive(raw)->id, 7);
    raw_send_bytes(raw, (const uint8_t[]){ 7, 0, 0, 0, 0x08, 8, 0x42, 0, 0xf8, 0x07, 1 }, 11);
    CHECK_EQ(raw_receive(raw)->daemon_status->pid, daemon.pid); /* It had an unknown field. */
    raw_send_bytes(raw, (const uint8_t[]){ 0, 0, 0, 0 }, 4);
    CHECK_REFUSED(raw_receive(raw), -EOPNOTSUPP, "does not know");

    raw_send_bytes(raw, (const uint8_t[]){ 1, 0, 0, 0, 0xff }, 5);
    CHECK_REFUSED(raw_receive(raw), -EBADMSG, "not a valid");
    CHECK(!raw_receive(raw));
    raw = raw_greet(daemon.socket, 0);
    raw_send_bytes(raw, (const uint8_t[]){ 0xff, 0xff, 0xff, 0xff }, 4);
    CHECK_REFUSED(raw_receive(raw), -EMSGSIZE, "over the limit");
    CHECK(!raw_receive(raw));
    check_others_unharmed(&daemon);
}

TEST(a_client_that_sends_and_closes_at_once_is_always_seen_to_go)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    const unsigned files = raw_count_daemon_files(&daemon);
    CLEANUP(closep) const int module = open(CALLBACKS, O_RDONLY);
    Wsd__Hello hello = hello_for(1, 1);
    Wsd__LoadModule load = WSD__LOAD_MODULE__INIT;
    for (size_t i = 0; i < 600; i++) {
        struct dial *raw = raw_connect(daemon.socket);
        raw_send(raw, REQUEST(HELLO, hello, &hello), i % 3 ? -1 : module); /* A surplus one. */
        if (i % 50 == 0)
            raw_send(raw, REQUEST(LOAD_MODULE, load_module, &load), module);
        raw_send_bytes(raw, status_frame, i % (sizeof status_frame + 1));
        dial_close(raw);
    }
    CHECK_SOON(daemon_status(daemon.socket)->n_clients == 1); /* The one that counted. */
    CHECK_SOON(count_open_files(daemon.pid) == files);
    check_others_unharmed(&daemon);
}

TEST(a_client_that_does_not_read_is_held_back_and_loses_nothing)
{
    const struct daemon daemon = daemon_start(.workers = 1);
    raw_connect(daemon.socket); /* And one that says nothing. */
    struct dial *raw = raw_greet(daemon.socket, 0);
    unsigned sent = 0, before;
    do {
        before = sent;
        while (send(raw->socket, status_frame, sizeof status_frame, MSG_DONTWAIT) > 0)
            CHECK(++sent < 100000);
        daemon_status(daemon.socket);
    } while (sent > before);
    CHECK(sum_is_right(daemon.socket));
    while (sent--)
        CHECK_EQ(raw_receive(raw)->id, 7);
    daemon_stop(&daemon);
}

static void offer_by_hand(struct dial *raw, struct channel *channel, uint32_t number)
{
    Wsd__Doorbell doorbell = WSD__DOORBELL__INIT;
    channel->slots[number % CHANNEL_SLOTS].state = SLOT_LISTED << RANK_NORMAL | SLOT_OFFERED;
    channel->rings[RANK_NORMAL].entries[number % CHANNEL_SLOTS] =
        ring_entry(number, number % CHANNEL_SLOTS);
    raw_send(raw, REQUEST(DOORBELL, doorbell, &doorbell), -1);
}

TEST(the_ring_meets_the_same_validator_and_the_pool_status_is_read_only)
{
    const struct daemon daemon = daemon_start(.workers = 2);
    struct dial *raw = raw_greet(daemon.socket, WSD__FEATURE__FEATURE_RING);
    CLEANUP(closep) const int status_fd = wire_take_fd(&raw->reader);
    CLEANUP(closep) const int channel_fd = wire_take_fd(&raw->reader);
    CHECK(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, status_fd, 0) == MAP_FAILED);
    CHECK(write(status_fd, "", 1) < 0 && ftruncate(status_fd, 0) < 0 &&
          ftruncate(channel_fd, 0) < 0);
    struct channel *channel = raw_map(channel_fd, sizeof *channel);
    uint64_t buffer;
    const struct tally *tally = raw_add_tally(raw, &buffer);
    const uint64_t id = raw_resolve(raw, "tally");

    const struct {
        struct job_spec spec;
        const char *words;
    } cases[] = {
        { { id, 0, 9, .range_count = 1, .ranges = { { buffer, UINT64_MAX, 2 } } }, "past the end" },
        { { id, 0, 9, .range_count = 1, .ranges = { { buffer + 1, 0, 2 } } }, "this client lacks" },
        { { id, 0, 9, .range_count = UINT64_MAX }, "over the limit" },
        { { id, 0, 9, .args_size = SLOT_ARGS_SIZE + 1 }, "don't fit" },
        { { UINT64_MAX, 0, 9, .range_count = 0 }, "has no callback" },
    };
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        channel->slots[i].spec = cases[i].spec;
        offer_by_hand(raw, channel, i);
        CHECK_SOON(channel->slots[i].state & SLOT_DONE);
        CHECK_EQ(channel->slots[i].status, -EINVAL);
        const char *text = channel->slots[i].error.text;
        CHECK_HAS(text, cases[i].words);
        for (size_t j = strlen(text); j < ERROR_TEXT_SIZE; j++)
            CHECK_EQ(text[j], 0); /* Nothing else of the daemon's memory. */
    }
    CHECK_EQ(tally->entered, 0);
    check_others_unharmed(&daemon);
}

static void scribble(struct slot *slot, bool all_over, uint64_t *seed)
{
    for (int i = 0; i < 3000; i++) {
        slot->claims = test_random(seed, 200) << test_random(seed, 64);
        slot->caller_seat = slot->waiter_seat = (uint32_t)test_random(seed, 8) - 2;
    }
    for (size_t i = 0; all_over && i < sizeof *slot; i++)
        ((uint8_t *)slot)[i] = (uint8_t)test_random(seed, 256);
}

/* The jobs are valid, so the daemon runs them while the words that it reads again keep changing. */
TEST(a_client_that_scribbles_on_its_slots_harms_only_itself)
{
    enum {
        ITEMS = 1024,
        SIZE = sizeof(uint32_t) * ITEMS * CHANNEL_SLOTS
    };
    const struct daemon daemon = daemon_start(.workers = 4);
    struct dial *raw = raw_greet(daemon.socket, WSD__FEATURE__FEATURE_RING);
    closep(&(int){ wire_take_fd(&raw->reader) });
    CLEANUP(closep) const int channel_fd = wire_take_fd(&raw->reader);
    struct channel *channel = raw_map(channel_fd, sizeof *channel);
    CLEANUP(closep) const int items_fd = memfd_new("items", SIZE, &(struct error){ 0 });
    const uint32_t *items = raw_map(items_fd, SIZE);
    const struct range_ref all = { raw_add_buffer(raw, items_fd, SIZE, false)->buffer->id, 0,
                                   SIZE };
    const uint64_t increment = raw_resolve(raw, "increment"), echo = raw_resolve(raw, "echo");

    uint64_t seed = 1;
    for (int64_t i = 0; i < CHANNEL_SLOTS; i++) {
        struct slot *slot = &channel->slots[i];
        const bool all_over = i % 4 == 0;
        slot->spec = (struct job_spec){ all_over ? echo : increment, i * ITEMS, (i + 1) * ITEMS,
                                        .range_count = !all_over, .ranges = { all } };
        slot->helping = true;
        offer_by_hand(raw, channel, (uint32_t)i);
        scribble(slot, all_over, &seed);
    }
    for (int i = 0; i < CHANNEL_SLOTS; i++)
        if (i % 4)
            CHECK_SOON(channel->slots[i].state & SLOT_DONE);
    /* Indices may have been lost, but none ran twice or outside its job. */
    for (int i = 0; i < ITEMS * CHANNEL_SLOTS; i++)
        CHECK(items[i] <= (i / ITEMS % 4 != 0));
    check_others_unharmed(&daemon);
}
