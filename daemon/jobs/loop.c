#include "daemon/jobs/loop.h"

#include "daemon/jobs/census.h"
#include "proto/span.h"

/* How long a piece runs before it lets waiting work go first. */
#define SLICE_NS MILLISECOND

/* The least work that is worth splitting; and in a crowd, where a thief leaves other work undone. */
#define SPLIT_NS         (3 * MICROSECOND)
#define CROWDED_SPLIT_NS (500 * MICROSECOND)

/* A shorter chunk tells more about the clock and the cache than about the loop. */
#define TRUSTED_PACE_NS (2 * MICROSECOND)

/* Belongs to the worker that runs it. */
struct piece {
    struct task task;
    struct loop *loop;
    struct pace pace;
    /*
     * Its units: `rest.left` of them from `first`. The root of a loop whose caller helps owns none:
     * it is the back end of the span, and claims as it goes.
     */
    bool claims;
    uint32_t first;
    struct span_end rest;
};

struct loop {
    struct job job;
    struct pool *pool;
    struct span span;
    struct slot *slot;    /* NULL for a job from the socket. */
    struct pace expected; /* The client's forecast, if it made one. */
    /* Pieces not yet ended. Each end hands its writes to the last, which ends the job. */
    _Atomic uint32_t pieces;
    struct piece root;
};

static void run_piece(struct task *task, struct seat *seat);

static uint32_t caller_seat(const struct loop *loop)
{
    return loop->slot ? atomic_load_explicit(&loop->slot->caller_seat, memory_order_relaxed)
                      : NO_SEAT;
}

/* Takes up to `wanted` units: the lowest of its own, or the highest that the caller has not. */
static uint32_t take_units(struct piece *piece, uint32_t wanted, uint32_t *first)
{
    struct loop *loop = piece->loop;
    if (piece->claims) {
        wanted = span_claim(&loop->span, &loop->slot->claims, SPAN_BACK, &piece->rest, wanted);
        *first = loop->span.units - piece->rest.taken;
    } else {
        *first = piece->first;
        piece->first += wanted;
        piece->rest.left -= wanted;
    }
    return wanted;
}

/* How many units to offer to thieves now. */
static uint32_t units_to_share(const struct piece *piece, const struct seat *seat, uint64_t now)
{
    const struct loop *loop = piece->loop;
    const uint32_t seats = loop->pool->seat_count;
    const uint32_t caller = caller_seat(loop);
    const uint32_t thieves = seats - 1 - (caller < seats && caller != seat_index(seat));
    if (!thieves || !seat_is_bare(seat))
        return 0;

    const bool trusted = piece->pace.ns >= TRUSTED_PACE_NS || !loop->expected.units;
    if (!pace_exceeds(trusted ? piece->pace : loop->expected, piece->rest.left,
                      board_is_crowded(loop->pool->board, now) ? CROWDED_SPLIT_NS : SPLIT_NS))
        return 0;
    /* What the root keeps, it shares with a caller that helps. */
    return piece->rest.left / (piece->claims && caller != NO_SEAT && thieves == 1 ? 3 : 2);
}

/* Splitting is optional, so running out of memory only forgoes it. */
static void split(struct piece *piece, struct seat *seat, uint32_t units)
{
    struct loop *loop = piece->loop;
    struct piece *part = malloc(sizeof *part);
    if (!part)
        return;
    *part = (struct piece){ .task.run = run_piece, .loop = loop, .pace = piece->pace };
    if (piece->claims) {
        part->rest.left = take_units(piece, units, &part->first);
    } else {
        piece->rest.left -= units;
        part->first = piece->first + piece->rest.left;
        part->rest.left = units;
    }
    atomic_fetch_add(&loop->pieces, 1);
    if (seat_push(seat, &part->task, caller_seat(loop)) < 0)
        scheduler_submit(loop->pool->scheduler, &part->task);
}

static bool has_more(struct piece *piece)
{
    struct loop *loop = piece->loop;
    return piece->rest.left && job_goes_on(&loop->job) &&
           !(loop->slot && atomic_load_explicit(&loop->slot->stop, memory_order_relaxed));
}

/* Returns how many units it ran, which is 0 if the caller took the last. */
static uint32_t run_chunk(struct piece *piece)
{
    struct loop *loop = piece->loop;
    uint32_t first;
    const uint32_t units =
        take_units(piece, span_next_chunk(&loop->span, piece->pace, piece->rest.left), &first);
    const int value =
        units ? span_run(&loop->span, loop->job.entry, &loop->job.task, first, units) : 0;
    if (value) {
        job_fail(&loop->job, value);
        if (loop->slot)
            atomic_store_explicit(&loop->slot->stop, 1, memory_order_relaxed);
    }
    return units;
}

static void end_piece(struct piece *piece)
{
    struct loop *loop = piece->loop;
    if (piece != &loop->root)
        free(piece);
    if (atomic_fetch_sub(&loop->pieces, 1) > 1)
        return;
    /* The waiter is about to want its CPU back. */
    if (loop->slot)
        scheduler_vacate(loop->pool->scheduler,
                         atomic_load_explicit(&loop->slot->waiter_seat, memory_order_relaxed));
    job_end(&loop->job);
    free(loop);
}

static void charge(struct loop *loop, const struct seat *seat, uint64_t chunks, uint64_t ns)
{
    struct pool_seat *counts = &loop->pool->seats[seat_index(seat)];
    atomic_fetch_add_explicit(&counts->chunks, chunks, memory_order_relaxed);
    atomic_fetch_add_explicit(&counts->cpu_ns, ns, memory_order_relaxed);
    atomic_fetch_add_explicit(&loop->job.cpu_ns, ns, memory_order_relaxed);
    atomic_fetch_add_explicit(&loop->job.account->cpu_ns, ns, memory_order_relaxed);
}

/* Returns the time at its end. */
static uint64_t run_slice(struct piece *piece, struct seat *seat)
{
    uint64_t now = now_ns(), chunks = 0, ns = 0;
    while (ns < SLICE_NS && has_more(piece)) {
        const uint32_t shared = units_to_share(piece, seat, now);
        if (shared) {
            split(piece, seat, shared);
            now = now_ns();
            if (!piece->rest.left)
                break;
        }
        const uint64_t start = now;
        const uint32_t units = run_chunk(piece);
        if (!units)
            break;
        now = now_ns();
        piece->pace = pace_of(units, now - start);
        ns += now - start;
        chunks++;
    }
    charge(piece->loop, seat, chunks, ns);
    return now;
}

static void run_piece(struct task *task, struct seat *seat)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    for (;;) {
        const uint64_t now = run_slice(piece, seat);
        if (!has_more(piece)) {
            end_piece(piece);
            return;
        }
        census_take_if_due(piece->loop->pool, seat_index(seat), now);
        if (seat_has_waiters(seat)) {
            seat_give_way(seat, task);
            return;
        }
    }
}

int loop_new(struct pool *pool, struct account *account, const struct job_spec *spec,
             const void *args, struct job_origin origin, struct loop **out, struct error *error)
{
    struct loop *loop = malloc(sizeof *loop);
    if (!loop)
        return fail_memory(error);
    const int r = job_admit(&loop->job, account, spec, args, origin, error);
    if (r < 0) {
        free(loop);
        return r;
    }
    loop->pool = pool;
    loop->span = span_of(spec, pool->seat_count);
    loop->slot = NULL;
    loop->expected = (struct pace){ 0 };
    atomic_init(&loop->pieces, 1);
    loop->root = (struct piece){ .task.run = run_piece, .loop = loop };
    loop->root.rest.left = loop->span.units;
    *out = loop;
    return 0;
}

void loop_discard(struct loop *loop)
{
    job_discard(&loop->job);
    free(loop);
}

void loop_attach_slot(struct loop *loop, struct slot *slot)
{
    loop->slot = slot;
    loop->root.claims = slot->helping;
    const uint32_t expected_ns = slot->expected_ns;
    if (expected_ns)
        loop->expected = pace_of(loop->span.units, expected_ns);
    scheduler_vacate(loop->pool->scheduler, caller_seat(loop));
}

struct task *loop_task(struct loop *loop)
{
    return &loop->root.task;
}
