#include "tests/fuzz/visit.h"

#include <dirent.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/base/memfd.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/host.h"
#include "tests/fuzz/routines.h"

#define PATIENCE_MS 20000

/* It stays connected throughout, which keeps the user's quota there to be looked at. */
static struct visit bystander;
static int buffer_fd;

static size_t count_fds(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void prepare(void)
{
    struct error error;
    void *buffer;
    buffer_fd = memfd_new("fuzz", VISIT_BUFFER_SIZE, &error);
    CHECK(memfd_map(buffer_fd, VISIT_BUFFER_SIZE, PROT_READ | PROT_WRITE, &buffer, &error) == 0);
    bystander.buffer = buffer;
    bystander.socket = host_connect(&bystander.client);
    bystander.client->greeted = true;
}

void visit_begin(struct visit *visit)
{
    if (!bystander.client)
        prepare();
    *visit = (struct visit){ .buffer = bystander.buffer, .fds_before = count_fds() };
    for (size_t i = 0; i < VISIT_BUFFER_SIZE / sizeof *visit->buffer; i++)
        visit->buffer[i] = i % 19;
    visit->socket = host_connect(&visit->client);
    routines_add(&visit->client->account);
    struct error error;
    for (int readonly = 0; readonly < 2; readonly++)
        CHECK(account_add_buffer(&visit->client->account, buffer_fd, VISIT_BUFFER_SIZE,
                                 readonly ? BUFFER_READONLY : BUFFER_SEALED, &(uint64_t){ 0 },
                                 &error) == 0);
}

void visit_end(struct visit *visit)
{
    close(visit->socket);
    wire_reader_deinit(&visit->reader);
    for (const uint64_t deadline = deadline_after(PATIENCE_MS); host_client_count() > 1;) {
        CHECK(now_ns() < deadline);
        host_turn(deadline);
    }
    /* A rule for the user or the process would hold back the next input's jobs. */
    bystander.client->clients->rules->count = 0;
    const struct client *other = bystander.client;
    CHECK(!other->closed);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        CHECK(other->account.user->quota.used[resource] == other->account.quota.used[resource]);
    CHECK(!other->account.user->evicted);
    CHECK(!other->clients->loop->timers.count && !other->clients->pool->watch.count);
    CHECK(count_fds() == visit->fds_before);
}

bool visit_is_open(const struct visit *visit)
{
    return host_client_count() > 1 && !visit->client->closed;
}

void visit_send(struct visit *visit, const void *data, size_t size, const int *fds,
                unsigned fd_count)
{
    struct wire_writer writer = { { malloc(size), 0, size, size } };
    CHECK(writer.bytes.data);
    memcpy(writer.bytes.data, data, size);
    while (wire_flush(&writer, visit->socket, fds, fd_count) == -EAGAIN)
        visit_settle(visit);
    wire_writer_deinit(&writer);
    host_turn(0);
}

void visit_request(struct visit *visit, const Wsd__Request *request)
{
    struct wire_writer writer = { 0 };
    CHECK(wire_queue(&writer, &request->base) == 0);
    visit_send(visit, writer.bytes.data, wire_unsent(&writer), NULL, 0);
    wire_writer_deinit(&writer);
}

void visit_read_replies(struct visit *visit)
{
    struct error error;
    int r;
    while ((r = wire_receive(&visit->reader, visit->socket, &error)) == 0) {
        for (Wsd__Reply *reply; (r = wire_next_reply(&visit->reader, &reply, &error)) == 0;) {
            CHECK(reply->has_id && !reply->status == !reply->message);
            CHECK(reply->status <= 0 || reply->body_case == WSD__REPLY__BODY_COMPLETION);
            wire_reply_freep(&reply);
        }
        CHECK(r == -EAGAIN);
    }
    CHECK(r == -EAGAIN || r == -ECONNRESET);
}

static bool is_settled(const struct client *client)
{
    const struct account *account = &client->account;
    const bool is_frozen = account_is_frozen(account); /* Then its jobs are not meant to end. */
    uint64_t deferred = 0;
    for (const struct flow *flow = account->flows; flow < account->flows + RANK_COUNT; flow++) {
        if (flow_next_slot(flow) && !is_frozen)
            return false;
        deferred += flow->jobs_deferred;
    }
    int unread;
    CHECK(ioctl(client->source.fd, FIONREAD, &unread) == 0);
    return !unread && !client->loading && !wire_unsent(&client->writer) &&
           (is_frozen || (account->jobs_active == deferred && client->unreported <= deferred));
}

void visit_settle(struct visit *visit)
{
    const uint64_t deadline = deadline_after(PATIENCE_MS);
    do {
        CHECK(now_ns() < deadline);
        usleep(1);
        host_turn(0);
        visit_read_replies(visit);
    } while (visit_is_open(visit) && !is_settled(visit->client));
}
