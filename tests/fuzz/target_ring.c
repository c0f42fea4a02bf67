/*
 * The contents of a channel, written while the workers read it. Each step is a letter, and then
 * numbers, the first of which says where.
 */
#include <sanitizer/asan_interface.h>

#include "common/base/futex.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/host.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/visit.h"

/* So that entry numbers soon wrap around, as well as their places. */
#define FIRST_ENTRY (UINT32_MAX - 2)

#define SEND(visit, field, CASE, message)                                                          \
    visit_request(visit,                                                                           \
                  &(Wsd__Request){ PROTOBUF_C_MESSAGE_INIT(&wsd__request__descriptor),             \
                                   .body_case = WSD__REQUEST__BODY_##CASE, .field = (message) })

struct caller {
    struct visit visit;
    struct channel *channel;
    uint32_t tails[RANK_COUNT];
};

static void greet(struct caller *caller, uint32_t max_workers)
{
    Wsd__Hello hello = WSD__HELLO__INIT;
    WIRE_SET(&hello, max_version, WIRE_VERSION);
    WIRE_SET(&hello, features, WSD__FEATURE__FEATURE_RING);
    WIRE_SET(&hello, ring_layout, LAYOUT_VERSION);
    WIRE_SET(&hello, max_workers, max_workers);
    SEND(&caller->visit, hello, HELLO, &hello);
    struct account *account = &caller->visit.client->account;
    if (!account->channel)
        visit_settle(&caller->visit);
    CHECK((caller->channel = account->channel));
    for (enum rank rank = 0; rank < RANK_COUNT; rank++) {
        account->flows[rank].ring_head = caller->tails[rank] = FIRST_ENTRY;
        /* As the lap before would have left it. Zeros would pass for entry UINT32_MAX. */
        caller->channel->rings[rank].entries[CHANNEL_SLOTS - 1] =
            ring_entry(UINT32_MAX - CHANNEL_SLOTS, 0);
    }
}

/* An input has only the even slots. The others are poisoned, for ASan to see an overrun. */
static uint32_t slot_number(uint64_t number)
{
    return (uint32_t)(2 * number);
}

static void ring_doorbell(struct caller *caller, enum rank rank, uint32_t seat)
{
    Wsd__Doorbell doorbell = WSD__DOORBELL__INIT;
    WIRE_SET(&doorbell, priority, priority_of(rank));
    WIRE_SET(&doorbell, seat, seat);
    SEND(&caller->visit, doorbell, DOORBELL, &doorbell);
}

static void offer(struct caller *caller, uint32_t slot, struct input *step)
{
    const enum rank rank = input_number(step) % RANK_COUNT;
    const uint32_t number = caller->tails[rank]++;
    caller->channel->slots[slot % CHANNEL_SLOTS].state = SLOT_OFFERED | SLOT_LISTED << rank;
    caller->channel->rings[rank].entries[number % CHANNEL_SLOTS] = ring_entry(number, slot);
    ring_doorbell(caller, rank, (uint32_t)input_number(step));
}

/* Replaces a seat's word, or flips some of its bits, and wakes whoever sleeps on it. */
static void write_loan(struct caller *caller, uint64_t seat, struct input *step)
{
    _Atomic uint32_t *word = &caller->channel->loans.words[seat % HOST_SEATS];
    const uint32_t value = (uint32_t)input_number(step);
    *word = input_byte(step) % 2 ? *word ^ value : value;
    futex_wake(word);
}

static void ask_for_loans(struct caller *caller, enum rank rank, struct input *step)
{
    struct loan_table *table = &caller->channel->loans;
    table->wanted[rank] = (uint32_t)input_number(step);
    table->skipped = (uint32_t)input_number(step);
    table->has_forks = (uint32_t)input_number(step);
    table->alarm = (uint32_t)input_number(step);
    for (uint32_t seat = 0; seat < HOST_SEATS; seat++)
        ring_doorbell(caller, rank, seat);
}

/* Lets the daemon run until its monitor has made a round, if it is making any. */
static void pause_for_monitor(struct caller *caller)
{
    for (const uint64_t end = now_ns() + 3 * MILLISECOND; now_ns() < end;)
        host_turn(end);
    visit_read_replies(&caller->visit);
}

/* A loan is a job, so it has to be returned before all jobs can end. */
static void settle(struct caller *caller)
{
    for (uint32_t seat = 0; seat < HOST_SEATS; seat++)
        write_loan(caller, seat, &(struct input){ 0 });
    for (enum rank rank = 0; rank < RANK_COUNT; rank++)
        if (flow_next_slot(&caller->visit.client->account.flows[rank]))
            ring_doorbell(caller, rank, NO_SEAT);
    visit_settle(&caller->visit);
}

static void write_words(void *place, size_t size, struct input *step)
{
    for (size_t i = 0; step->size && i < size / sizeof(uint64_t); i++)
        ((uint64_t *)place)[i] = input_number(step);
}

static void write_bytes(struct slot *slot, struct input *step)
{
    const size_t offset = input_number(step) % sizeof *slot;
    memcpy((char *)slot + offset, step->data, MIN(step->size, sizeof *slot - offset));
}

static void write_hints(struct slot *slot, struct input *step)
{
    slot->helping = (uint32_t)input_number(step);
    slot->claims = input_number(step);
    slot->caller_seat = (uint32_t)input_number(step);
    slot->waiter_seat = (uint32_t)input_number(step);
    slot->expected_ns = (uint32_t)input_number(step);
    slot->stop = (uint32_t)input_number(step);
}

/* The entry's place and its number are both counted from the tail. */
static void write_ring(struct channel_ring *ring, uint32_t tail, struct input *step)
{
    const uint64_t place = tail + input_number(step), number = tail + input_number(step);
    ring->entries[place % CHANNEL_SLOTS] =
        ring_entry((uint32_t)number, slot_number(input_number(step)));
    ring->watched = (uint32_t)input_number(step);
    ring->calls = input_number(step);
    ring->last_call_ns = input_number(step);
    ring->local_calls = input_number(step);
}

static void take_step(struct caller *caller, struct input step)
{
    const uint8_t item = input_byte(&step);
    const uint64_t where = input_number(&step);
    struct slot *slot = &caller->channel->slots[slot_number(where) % CHANNEL_SLOTS];
    Wsd__JobName name = WSD__JOB_NAME__INIT;
    WIRE_SET(&name, name, where);
    switch (item) {
    case 'j':
        write_words(&slot->spec, sizeof slot->spec, &step);
        break;
    case 'a':
        write_words(slot->args, sizeof slot->args, &step);
        break;
    case 'h':
        write_hints(slot, &step);
        break;
    case 's':
        slot->state = (uint32_t)input_number(&step);
        break;
    case 'x':
        write_bytes(slot, &step);
        break;
    case 'e':
        write_ring(&caller->channel->rings[where % RANK_COUNT], caller->tails[where % RANK_COUNT],
                   &step);
        break;
    case 'b':
        write_words(caller->visit.buffer, VISIT_BUFFER_SIZE, &step);
        break;
    case 'o':
        offer(caller, slot_number(where), &step);
        break;
    case 'c':
        SEND(&caller->visit, cancel, CANCEL, &name);
        break;
    case 'f':
        SEND(&caller->visit, finish, FINISH, &name);
        break;
    case 'l':
        write_loan(caller, where, &step);
        break;
    case 'r':
        ask_for_loans(caller, where % RANK_COUNT, &step);
        break;
    case 'p':
        pause_for_monitor(caller);
        break;
    case 'w':
        settle(caller);
        break;
    default:
        break;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct caller caller;
    visit_begin(&caller.visit);
    greet(&caller, size % (HOST_SEATS + 1));
    struct loan_table *loans = &caller.channel->loans;
    ASAN_POISON_MEMORY_REGION(&loans->words[HOST_SEATS],
                              (MAX_SEATS - HOST_SEATS) * sizeof *loans->words);
    for (size_t i = 1; i < CHANNEL_SLOTS; i += 2)
        ASAN_POISON_MEMORY_REGION(&caller.channel->slots[i], sizeof(struct slot));
    for (struct input input = { data, size }; input.size;) {
        take_step(&caller, input_step(&input));
        CHECK(visit_is_open(&caller.visit));
    }
    ASAN_UNPOISON_MEMORY_REGION(caller.channel, sizeof *caller.channel);
    visit_end(&caller.visit);
    return 0;
}
