#include "daemon/jobs/loop.h"

#include "daemon/jobs/census.h"
#include "proto/span.h"

/* How long a piece runs before it lets waiting work go first. */
#define SLICE_NS MILLISECOND

/* The least work worth splitting; and in a crowd, where a thief leaves other work undone. */
#define SPLIT_NS         (3 * MICROSECOND)
#define CROWDED_SPLIT_NS (500 * MICROSECOND)

/* Long enough for a piece that is not worth splitting to end. */
#define LINGER_NS (2 * SPLIT_NS)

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

/* How many other seats could take work from this one. The caller's is in use. */
static uint32_t count_thieves(const struct loop *loop, const struct seat *seat)
{
    const uint32_t seats = loop->pool->seat_count, caller = caller_seat(loop);
    return seats - 1 - (caller < seats && caller != seat_index(seat));
}

static struct pace best_pace(const struct piece *piece)
{
    const struct pace expected = piece->loop->expected;
    return piece->pace.ns >= TRUSTED_PACE_NS || !expected.units ? piece->pace : expected;
}

static bool is_worth_sharing(const struct piece *piece, uint64_t now)
{
    const bool crowded = board_is_crowded(piece->loop->pool->board, now);
    return piece->rest.left > 1 &&
           pace_exceeds(best_pace(piece), piece->rest.left, crowded ? CROWDED_SPLIT_NS : SPLIT_NS);
}

/*
 * Whether to hold back no units during the next chunk, because that may be long and nobody could
 * get at them. The root of a helped loop leaves them to the caller, unless there are few for the
 * seats.
 */
static bool should_share_all(const struct piece *piece)
{
    return pace_exceeds(best_pace(piece), 1, CHUNK_TARGET_NS) &&
           (!piece->claims || piece->rest.left < 2 * piece->loop->pool->seat_count);
}

/* Offers the upper half to thieves. Splitting is optional, so a lack of memory only forgoes it. */
static bool split(struct piece *piece, struct seat *seat, uint32_t thieves)
{
    struct loop *loop = piece->loop;
    struct piece *part = malloc(sizeof *part);
    if (!part)
        return false;
    *part = (struct piece){ .task.run = run_piece, .loop = loop, .pace = piece->pace };

    /* What the root keeps, it shares with a caller that helps. */
    const bool three_ways = piece->claims && thieves == 1 && caller_seat(loop) != NO_SEAT;
    const uint32_t units = (uint32_t)divide_up(piece->rest.left - 1, three_ways ? 3 : 2);
    if (piece->claims) {
        part->rest.left = take_units(piece, units, &part->first);
    } else {
        piece->rest.left -= units;
        part->first = piece->first + piece->rest.left;
        part->rest.left = units;
    }
    atomic_fetch_add(&loop->pieces, 1);
    if (seat_push(seat, &part->task, caller_seat(loop)) == 0)
        return true;
    scheduler_submit(loop->pool->scheduler, &part->task);
    return false;
}

/*
 * Takes back the last part that it split off, unless thieves have them all. A part that adjoins the
 * piece becomes one with it again, so that a loop has few pieces however often it gives way.
 */
static bool take_back(struct piece *piece, struct seat *seat)
{
    struct task *task = seat_pop(seat);
    if (!task)
        return false;
    struct piece *part = CONTAINER_OF(task, struct piece, task);
    if (!piece->rest.left) {
        piece->claims = false;
        piece->first = part->first;
    }
    if (piece->claims || piece->first + piece->rest.left != part->first) {
        scheduler_submit(piece->loop->pool->scheduler, task);
        return true;
    }
    piece->rest.left += part->rest.left;
    free(part);
    atomic_fetch_sub(&piece->loop->pieces, 1);
    return true;
}

static bool has_more(struct piece *piece, struct seat *seat)
{
    struct loop *loop = piece->loop;
    while (!piece->rest.left)
        if (!take_back(piece, seat))
            return false;
    return job_goes_on(&loop->job) &&
           !(loop->slot && atomic_load_explicit(&loop->slot->stop, memory_order_relaxed));
}

/* Returns how many units it ran, which is 0 if the caller took the last. */
static uint32_t run_chunk(struct piece *piece, bool shared)
{
    struct loop *loop = piece->loop;
    uint32_t first;
    const uint32_t units = take_units(
        piece, span_next_chunk(&loop->span, piece->pace, piece->rest.left, shared), &first);
    const int value =
        units ? span_run(&loop->span, loop->job.entry, &loop->job.task, first, units) : 0;
    if (value) {
        job_fail(&loop->job, value);
        if (loop->slot)
            atomic_store_explicit(&loop->slot->stop, 1, memory_order_relaxed);
    }
    return units;
}

/*
 * For the worker on the CPU where the job's waiter sleeps, which can wake it far more cheaply than
 * any other: waits a moment for a last piece that has nothing left to share, so as to end after it.
 */
static void linger(const struct loop *loop, uint64_t now)
{
    while (atomic_load_explicit(&loop->pieces, memory_order_relaxed) == 2 &&
           now_ns() - now < LINGER_NS)
        continue;
}

static void end_piece(struct piece *piece, struct seat *seat, uint64_t now)
{
    struct loop *loop = piece->loop;
    struct pool *pool = loop->pool;
    if (piece != &loop->root)
        free(piece);
    const uint32_t waiter =
        loop->slot ? atomic_load_explicit(&loop->slot->waiter_seat, memory_order_relaxed) : NO_SEAT;
    const bool has_waiter_here = waiter == seat_index(seat);
    if (has_waiter_here)
        linger(loop, now);
    if (atomic_fetch_sub(&loop->pieces, 1) > 1)
        return;

    /* The waiter is about to want its CPU back. */
    scheduler_vacate(pool->scheduler, waiter);
    job_end(&loop->job);
    free(loop);
    if (has_waiter_here)
        seat_yield_cpu(seat);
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
    while (ns < SLICE_NS && has_more(piece, seat)) {
        const uint32_t thieves = count_thieves(piece->loop, seat);
        const bool shares = thieves && is_worth_sharing(piece, now);
        if (shares && (seat_is_bare(seat) || should_share_all(piece))) {
            while (split(piece, seat, thieves) && piece->rest.left > 1 && should_share_all(piece))
                continue;
            now = now_ns();
        }
        const uint32_t units = piece->rest.left ? run_chunk(piece, shares || piece->claims) : 0;
        if (!units)
            continue;
        const uint64_t start = now;
        now = now_ns();
        piece->pace = pace_of(units, now - start);
        ns += now - start;
        chunks++;
    }
    charge(piece->loop, seat, chunks, ns);
    return now;
}

/* The seat's deque is empty at the start, so all that is ever in it was split from this piece. */
static void run_piece(struct task *task, struct seat *seat)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    struct pool *pool = piece->loop->pool;
    uint64_t now = run_slice(piece, seat);
    bool more;
    while ((more = has_more(piece, seat))) {
        census_take_if_due(pool, seat_index(seat), now);
        if (seat_has_waiters(seat))
            break;
        now = run_slice(piece, seat);
    }
    while (take_back(piece, seat))
        continue;
    if (more)
        seat_give_way(seat, task);
    else
        end_piece(piece, seat, now);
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
    /* Claiming nothing tells it how much the caller has left. */
    if (loop->root.claims)
        span_claim(&loop->span, &slot->claims, SPAN_BACK, &loop->root.rest, 0);
    const uint32_t expected_ns = slot->expected_ns;
    if (expected_ns)
        loop->expected = pace_of(loop->span.units, expected_ns);
    scheduler_vacate(loop->pool->scheduler, caller_seat(loop));
}

struct task *loop_task(struct loop *loop)
{
    return &loop->root.task;
}
