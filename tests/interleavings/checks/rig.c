#include "tests/interleavings/checks/rig.h"

#include <limits.h>
#include <string.h>

#include "daemon/pool/pool_status.h"
#include "daemon/workers/dispatch.h"

#define FLOW (&rig->client.account.flows[RANK_NORMAL])

struct rig *rig;

void rig_open(uint32_t seat_count)
{
    rig = model_allocate(sizeof *rig);
    struct pool *pool = rig->workers.pool = rig->clients.pool = &rig->pool;
    struct account *account = &rig->client.account;
    struct error error;
    account_init(account, &rig->user, NULL);
    const int channel_fd = account_open_channel(account, &error);
    list_init(&rig->clients.all);
    list_append(&rig->clients.all, &rig->client.link);

    const struct scheduler_options options = { .seat_count = seat_count,
                                               .spin_ns = model_choose(3),
                                               .stack_size = PTHREAD_STACK_MIN };
    expect(workers_start(&rig->workers, &options, &error) == 0);
    pool_status_open(pool->status);
    rig->session.connection.reader = (struct wire_reader){ .fds = { pool->status_fd, channel_fd } };
    expect(ring_init(&rig->session.ring, &rig->session.connection, &error) == 0);

    /* As after an earlier job. */
    if (model_choose(4)) {
        atomic_store(&FLOW->ring->watched, 1);
        expect(pool_answer_doorbell(pool, FLOW, NO_SEAT) == 0);
    }
    for (unsigned delay = model_choose(8); delay; delay--)
        sched_yield();
}

static void *run_caller(void *slot)
{
    rig->call(slot);
    tally_add(&rig->hung_up);
    tally_add(&rig->events);
    return NULL;
}

void rig_start_callers(void)
{
    for (int i = 0; i < CALLERS; i++)
        pthread_create(&rig->callers[i], NULL, run_caller, ring_take_slot(&rig->session.ring));
}

int connection_send(struct connection *connection, Wsd__Request *request, int fd,
                    struct error *error)
{
    (void)connection, (void)fd, (void)error;
    const int index = tally_add(&rig->sent) - 1;
    expect(index < MAX_DOORBELLS - 1);
    rig->doorbells[index].rank = (enum rank)rank_of(request->doorbell->priority);
    rig->doorbells[index].seat = request->doorbell->has_seat ? request->doorbell->seat : NO_SEAT;
    atomic_store(&rig->doorbells[index].is_sent, true);
    tally_add(&rig->events);
    return 0;
}

void rig_answer_doorbells(void)
{
    for (const struct doorbell *next; (next = &rig->doorbells[rig->answered])->is_sent;
         rig->answered++)
        pool_answer_doorbell(&rig->pool, &rig->client.account.flows[next->rank], next->seat);
}

void rig_serve_callers(void)
{
    while (tally_read(&rig->hung_up) < CALLERS) {
        const int seen = tally_read(&rig->events);
        rig_answer_doorbells();
        tally_await(&rig->events, seen + 1);
    }
}

void rig_join_callers(void)
{
    for (int i = 0; !rig->has_joined && i < CALLERS; i++)
        pthread_join(rig->callers[i], NULL);
    rig->has_joined = true;
}

void rig_close(void)
{
    rig_join_callers();
    workers_stop(&rig->workers);
    for (int i = 0; i < rig->offers; i++)
        expect(rig->owners[i] == 1);
}

int rig_offer(struct slot *slot, uint32_t skipped)
{
    const int number = tally_add(&rig->offers) - 1;
    expect(number < MAX_CALLS);
    const struct job_spec spec = { .rank = RANK_NORMAL, .args_size = sizeof number };
    const struct offer offer = {
        .spec = &spec, .args = &number, .caller_seat = skipped, .waiter_seat = NO_SEAT
    };
    ring_offer(&rig->session.ring, slot, &offer);
    ring_notify(&rig->session.ring, RANK_NORMAL, skipped);
    return number;
}

bool rig_withdraw(struct slot *slot, int number)
{
    if (!slot_withdraw(slot))
        return false;
    expect(tally_add(&rig->owners[number]) == 1);
    return true;
}

void rig_await(struct slot *slot, int number)
{
    struct error error;
    expect(ring_await(&rig->session.ring, slot, NO_DEADLINE, &error) == 0);
    int result;
    memcpy(&result, slot->result, sizeof result);
    expect(slot->status == 0 && result == ~number);
}
