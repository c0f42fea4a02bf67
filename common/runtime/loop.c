#include "common/runtime/loop.h"

#include "common/runtime/follow_up.h"
#include "common/runtime/prefault.h"

/* In a crowd a thief leaves other work undone, so less is worth splitting. */
#define CROWDED_SPLIT_NS (500 * MICROSECOND)

/* A shorter chunk tells more about the clock and the cache than about the loop. */
#define TRUSTED_PACE_NS (2 * MICROSECOND)

/* Belongs to the worker that runs it. */
struct piece {
    struct task task;
    struct job *job;
    struct pace pace;
    /*
     * Its units: `rest.left` of them from `first`. The root of a loop whose caller helps owns none:
     * it is the back end of the span, and claims as it goes.
     */
    bool claims;
    uint32_t first;
    struct span_end rest;
    struct join_ref join; /* Until the strand has it. */
    struct strand strand; /* Set up when it first runs, which most pieces never do. */
};

static void start_piece(struct task *task, struct worker *worker);

static struct piece *piece_new(struct job *job, struct pace pace)
{
    struct piece *piece = malloc(sizeof *piece);
    if (piece) {
        memset(piece, 0, offsetof(struct piece, strand));
        piece->task.run = start_piece;
        piece->job = job;
        piece->pace = pace;
    }
    return piece;
}

static uint32_t caller_seat(const struct job *job)
{
    return job->slot ? atomic_load_explicit(&job->slot->caller_seat, memory_order_relaxed)
                     : NO_SEAT;
}

/* Takes up to `wanted` units: the lowest of its own, or the highest that the caller has not. */
static uint32_t take_units(struct piece *piece, uint32_t wanted, uint32_t *first)
{
    struct job *job = piece->job;
    if (piece->claims) {
        wanted = span_claim(&job->span, &job->slot->claims, SPAN_BACK, &piece->rest, wanted);
        *first = job->span.units - piece->rest.taken;
    } else {
        *first = piece->first;
        piece->first += wanted;
        piece->rest.left -= wanted;
    }
    return wanted;
}

/* How many other seats could take work from this one. The caller's is in use. */
static uint32_t count_thieves(const struct piece *piece)
{
    const uint32_t seats = piece->job->pool->seat_count, caller = caller_seat(piece->job);
    return seats - MIN(seats, 1U + (caller < seats && caller != piece->strand.worker->seat));
}

static struct pace best_pace(const struct piece *piece)
{
    const struct pace expected = piece->job->expected;
    return piece->pace.ns >= TRUSTED_PACE_NS || !expected.units ? piece->pace : expected;
}

static bool is_worth_sharing(const struct piece *piece, uint64_t now)
{
    const bool crowded =
        pool_status_is_crowded(piece->job->pool->status, piece->job->flow->rank, now);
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
           (!piece->claims || piece->rest.left < 2 * piece->job->pool->seat_count);
}

/*
 * Splits off its upper `units`, for the job to count or else under a subtotal. That is optional, so
 * a lack of memory only forgoes it.
 */
static struct task *split(struct piece *piece, uint32_t units, bool is_counted)
{
    struct job *job = piece->job;
    if (is_counted && !job_add_strand(job))
        return NULL;
    struct piece *part = piece_new(job, piece->pace);
    if (!part || (!is_counted && !join_ref_split(&piece->strand.join, &part->join))) {
        if (is_counted)
            job_drop_strand(job);
        free(part);
        return NULL;
    }

    if (piece->claims) {
        part->rest.left = take_units(piece, units, &part->first);
    } else {
        piece->rest.left -= units;
        part->first = piece->first + piece->rest.left;
        part->rest.left = units;
    }
    return &part->task;
}

/* Returns whether thieves have been offered it. */
static bool split_in_half(struct piece *piece, uint32_t thieves)
{
    /* What the root keeps, it shares with a caller that helps. */
    const bool three_ways = piece->claims && thieves == 1 && caller_seat(piece->job) != NO_SEAT;
    struct task *part = split(piece, (uint32_t)divide_up(piece->rest.left - 1, three_ways ? 3 : 2),
                              piece->job->max_strands);
    if (!part || worker_push(piece->strand.worker, part, caller_seat(piece->job)) == 0)
        return part;
    strand_queue(&piece->strand, part);
    return false;
}

/*
 * Takes a task that it has popped, if any. A part that adjoins the piece becomes one with it again,
 * so that a loop has few pieces however often it gives way.
 */
static bool absorb(struct piece *piece, struct task *task)
{
    if (!task)
        return false;
    struct piece *part = task->run == start_piece ? CONTAINER_OF(task, struct piece, task) : NULL;
    if (part && !piece->rest.left) {
        piece->claims = false;
        piece->first = part->first;
    }
    if (!part || piece->claims || piece->first + piece->rest.left != part->first ||
        (part->join.node && !join_ref_merge(&piece->strand.join, &part->join))) {
        strand_queue(&piece->strand, task);
        return true;
    }
    piece->rest.left += part->rest.left;
    if (!part->join.node)
        job_drop_strand(piece->job);
    free(part);
    return true;
}

static bool take_back(struct piece *piece)
{
    return absorb(piece, worker_pop(piece->strand.worker));
}

/* To the flow's queue, since busy workers give way to that and not to a deque. Forks stay. */
static void let_go(struct strand *strand)
{
    struct piece *piece = CONTAINER_OF(strand, struct piece, strand);
    struct task *task;
    while ((task = worker_pop(strand->worker)) && task->run == start_piece)
        absorb(piece, task);
    if (task)
        worker_push(strand->worker, task, NO_SEAT); /* Into the room that it has just left. */
    piece->pace = (struct pace){ 0 };               /* If this chunk blocks, the next may well. */
    if (piece->rest.left && (task = split(piece, piece->rest.left, true)))
        strand_queue(&piece->strand, task);
}

static bool has_more(struct piece *piece)
{
    while (!piece->rest.left)
        if (!take_back(piece))
            return false;
    return job_goes_on(piece->job);
}

/* Returns how many units it ran, which is 0 if the caller took the last. */
static uint32_t run_chunk(struct piece *piece, bool shared)
{
    const struct span *span = &piece->job->span;
    struct frame *frame = &piece->strand.frame;
    uint32_t first;
    const uint32_t units =
        take_units(piece, span_next_chunk(span, piece->pace, piece->rest.left, shared), &first);
    if (!units || !frame_cover(frame, first, first + units))
        return 0;
    const int64_t begin = span_index(span, first), end = span_index(span, first + units);
    prefault_items(piece->job, begin, end);
    strand_returned(&piece->strand, piece->job->routine->entry.loop(&frame->task, begin, end));
    piece->strand.usage.done += (uint64_t)end - (uint64_t)begin;
    return units;
}

/* Returns the time at its end. */
static uint64_t run_slice(struct piece *piece, uint64_t now)
{
    uint64_t chunks = 0, ns = 0;
    while (ns < SLICE_NS && has_more(piece)) {
        const uint32_t thieves = count_thieves(piece);
        const bool shares = thieves && is_worth_sharing(piece, now);
        if (shares && (worker_deque_is_empty(piece->strand.worker) || should_share_all(piece))) {
            while (split_in_half(piece, thieves) && piece->rest.left > 1 && should_share_all(piece))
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
        if (strand_is_outranked(&piece->strand))
            break;
    }
    strand_charge(&piece->strand, chunks, now);
    if (ns >= SLICE_NS) /* Its progress, even if it spent the time blocked. */
        usage_charge(&piece->strand.usage, piece->job);
    return now;
}

/* The deque holds tasks of one job only: it is emptied before a worker looks for other work. */
static void run_piece(struct task *task, struct worker *worker)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    uint64_t now = run_slice(piece, strand_enter(&piece->strand, worker));
    bool more;
    while ((more = has_more(piece))) {
        follow_ups_queue(&piece->strand);
        if (strand_must_give_way(&piece->strand, now))
            break;
        now = run_slice(piece, now_ns());
    }
    while (take_back(piece))
        continue;
    if (more) {
        strand_queue(&piece->strand, task);
    } else {
        strand_end(&piece->strand);
        free(piece);
    }
}

static void start_piece(struct task *task, struct worker *worker)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    strand_init(&piece->strand, piece->job);
    piece->strand.join = piece->join;
    piece->strand.let_go = let_go;
    task->run = run_piece;
    run_piece(task, worker);
}

bool loop_run(struct job *job, struct worker *worker)
{
    struct piece *root = piece_new(job, (struct pace){ 0 });
    if (!root) {
        work_fail(job->work, -ENOMEM);
        return false;
    }
    root->rest.left = job->span.units;
    root->claims = job->helped;
    /* Claiming nothing tells it how much the caller has left. */
    if (root->claims)
        span_claim(&job->span, &job->slot->claims, SPAN_BACK, &root->rest, 0);
    start_piece(&root->task, worker);
    return true;
}
