#include "common/runtime/loop.h"

#include "common/runtime/follow_up.h"
#include "common/runtime/join_tree.h"
#include "common/runtime/prefault.h"

/* In a crowd a thief leaves other work undone, so only this much work is worth splitting. */
#define CROWDED_SPLIT_NS (500 * MICROSECOND)

/* With less work than this for each seat, evening out the seats' parts costs more than it gains. */
#define BALANCE_NS (16 * MICROSECOND)

/* A shorter chunk tells more about the clock and the cache than about the loop. */
#define TRUSTED_PACE_NS (2 * MICROSECOND)

struct piece {
    struct task task;
    struct job *job;
    struct pace pace;
    /*
     * A piece owns `rest.left` units from `first` on. The exception is the first piece of a loop
     * whose caller helps. That one owns nothing, and `claims` units from the loop's back as it
     * goes.
     */
    bool claims;
    uint32_t first;
    struct span_end rest;
    struct join_ref join;
    struct strand strand; /* This is set up when the piece first runs, which most never do. */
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

/* Takes up to `wanted` units: the lowest of its own, or the highest that the caller has left. */
static uint32_t take_units(struct piece *piece, uint32_t wanted, uint32_t *first)
{
    struct job *job = piece->job;
    if (piece->claims) {
        wanted = span_claim(&job->span, job->caller.claims, SPAN_BACK, &piece->rest, wanted);
        *first = job->span.units - piece->rest.taken;
    } else {
        *first = piece->first;
        piece->first += wanted;
        piece->rest.left -= wanted;
    }
    return wanted;
}

/* How many other seats could take work from this one. A caller's counts only if it steals. */
static uint32_t count_thieves(const struct piece *piece)
{
    if (!piece->strand.worker || !job_has_room(piece->job))
        return 0;
    const uint32_t seats = *piece->strand.worker->seat_count;
    const struct job_caller *helper = &piece->job->caller;
    const uint32_t caller = helper->steals ? SCHEDULER_ANY_SEAT : caller_seat(helper->seat);
    return seats - MIN(seats, 1U + (caller < seats && caller != piece->strand.worker->seat));
}

static struct pace best_pace(const struct piece *piece)
{
    const struct pace expected = piece->job->expected;
    return piece->pace.ns >= TRUSTED_PACE_NS || !expected.units ? piece->pace : expected;
}

/* Returns how long the piece must take for a part of it to be worth stealing. */
static uint64_t least_split_ns(const struct piece *piece, uint64_t now)
{
    const struct job *job = piece->job;
    if (job->host->is_crowded(job->context, now))
        return CROWDED_SPLIT_NS;
    const uint64_t seats = *piece->strand.worker->seat_count;
    const bool is_short = job->expected.units && job->expected.ns < seats * BALANCE_NS;
    return is_short && (piece->rest.left - 1) * seats < job->span.units ? BALANCE_NS : SPLIT_NS;
}

static bool is_worth_sharing(const struct piece *piece, uint64_t now)
{
    return piece->rest.left > 1 &&
           pace_exceeds(best_pace(piece), piece->rest.left, least_split_ns(piece, now));
}

/*
 * Whether to give away all other units before the next chunk. That chunk may be long, and nobody
 * could get at them meanwhile. A piece that claims leaves them to the caller, unless they are few.
 */
static bool should_share_all(const struct piece *piece)
{
    return pace_exceeds(best_pace(piece), 1, CHUNK_TARGET_NS) &&
           (!piece->claims || piece->rest.left < 2 * *piece->strand.worker->seat_count);
}

/*
 * Makes a new piece of the upper `units`. The job counts it if `is_counted`, and otherwise it goes
 * under a join node. Returns NULL at the job's limit, or if out of memory.
 */
static struct task *split(struct piece *piece, uint32_t units, bool is_counted)
{
    struct job *job = piece->job;
    if (is_counted && !job_add_strand(job))
        return NULL;
    struct piece *part = piece_new(job, piece->pace);
    if (!part || (!is_counted && !join_ref_split(&piece->join, &part->join))) {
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

/* Puts half of the piece on the deque, and returns whether that worked. */
static bool split_in_half(struct piece *piece, uint32_t thieves)
{
    const uint32_t caller = caller_seat(piece->job->caller.seat);
    /* A piece that claims shares what it keeps with the caller, so a lone thief gets a third. */
    const bool three_ways = piece->claims && thieves == 1 && caller != SCHEDULER_ANY_SEAT;
    struct task *part = split(piece, (uint32_t)divide_up(piece->rest.left - 1, three_ways ? 3 : 2),
                              piece->job->max_strands);
    if (!part || worker_push(piece->strand.worker, part, caller) == 0)
        return part;
    job_queue(piece->job, part);
    return false;
}

/*
 * Deals with a task from the worker's own deque, or returns false given NULL. A piece that adjoins
 * this one is merged with it, so that a loop has few pieces however often it yields. Any other task
 * goes to the job's queue.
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
        (part->join.node && !join_ref_merge(&piece->join, &part->join))) {
        job_queue(piece->job, task);
        return true;
    }
    piece->rest.left += part->rest.left;
    if (!part->join.node)
        job_drop_strand(piece->job);
    free(part);
    return true;
}

/*
 * Moves the rest of the piece to the job's queue, because its callback is about to block. Busy
 * workers yield to a queue, but would not steal from the deque. Forks stay on the deque.
 */
static void queue_rest(struct strand *strand)
{
    struct piece *piece = CONTAINER_OF(strand, struct piece, strand);
    struct task *task;
    while ((task = worker_pop(strand->worker)) && task->run == start_piece)
        absorb(piece, task);
    if (task) /* This cannot fail, since the task goes into the room that it has just left. */
        worker_push(strand->worker, task, SCHEDULER_ANY_SEAT);
    piece->pace = (struct pace){ 0 }; /* The next chunk may block too, so it should be small. */
    if (piece->rest.left && (task = split(piece, piece->rest.left, true)))
        job_queue(piece->job, task);
}

/* Whether there is another chunk to run. A piece that is used up takes back what was not stolen. */
static bool has_more(struct piece *piece)
{
    while (!piece->rest.left)
        if (!absorb(piece, strand_pop(&piece->strand)))
            return false;
    return job_goes_on(piece->job);
}

/* Runs one chunk, and returns how many units it had. That is 0 if the caller took the last. */
static uint32_t run_chunk(struct piece *piece, bool shared)
{
    const struct job *job = piece->job;
    struct strand *strand = &piece->strand;
    uint32_t first;
    const uint32_t units = take_units(
        piece, span_next_chunk(&job->span, piece->pace, piece->rest.left, shared), &first);
    if (!units || !strand_cover(strand, first, first + units))
        return 0;
    const int64_t begin = span_index(&job->span, first);
    const int64_t end = span_index(&job->span, first + units);
    if (job->prefaults)
        prefault_items(job, begin, end);
    const int value = job->routine->entry.loop(&strand->task, begin, end);
    job_prefetch(job);
    callback_returned(strand, value);
    strand->usage.done += (uint64_t)end - (uint64_t)begin;
    return units;
}

/* Runs chunks for one time slice, and returns the time at its end. */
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
        /* A lone thief has enough in the deque, so nobody will want a part of the rest. */
        const bool is_shared = piece->claims || (shares && thieves > 1);
        const uint32_t units = piece->rest.left ? run_chunk(piece, is_shared) : 0;
        if (!units)
            continue;
        const uint64_t start = now;
        now = now_ns();
        piece->pace = pace_of(units, now - start);
        ns += now - start;
        chunks++;
        if (strand_is_preempted(&piece->strand, now))
            break;
    }
    strand_meter(&piece->strand, chunks, now);
    if (ns >= SLICE_NS) /* This shows its progress even if it spent the slice blocked. */
        usage_charge(&piece->strand.usage, piece->job);
    return now;
}

static void end_piece(struct piece *piece)
{
    struct strand *strand = &piece->strand;
    struct accumulator *accumulator = piece->join.node ? strand->accumulator : NULL;
    if (accumulator) /* It goes up the join tree, and not to the job. */
        strand->accumulator = NULL;
    strand_leave(strand);
    const bool is_counted = follow_ups_hand_on(strand, !piece->join.node);
    if (piece->join.node && !join_ref_end(piece->join, strand, accumulator, piece))
        return;
    if (piece->join.node || is_counted)
        strand_end(strand);
    free(piece);
}

/* Runs the piece until it ends or must yield. Either way it leaves the worker's deque empty. */
static void run_piece(struct task *task, struct worker *worker)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    if (!job_enter_or_queue(piece->job, task, worker))
        return;
    uint64_t now = strand_enter(&piece->strand, worker);
    follow_ups_enable_rescue(&piece->strand);
    bool more;
    while (now = run_slice(piece, now), (more = has_more(piece))) {
        follow_ups_move_to_job(&piece->strand);
        if (strand_yield(&piece->strand, now))
            break;
        now = now_ns();
    }
    while (absorb(piece, strand_pop(&piece->strand)))
        continue;
    if (more)
        job_queue(piece->job, task);
    else
        end_piece(piece);
}

static void start_piece(struct task *task, struct worker *worker)
{
    struct piece *piece = CONTAINER_OF(task, struct piece, task);
    job_prefetch(piece->job);
    strand_init(&piece->strand, piece->job);
    piece->strand.before_blocking = queue_rest;
    task->run = run_piece;
    run_piece(task, worker);
}

bool loop_run(struct job *job, struct worker *worker)
{
    const uint32_t seats = worker ? *worker->seat_count : 1;
    struct piece *root = piece_new(job, span_first_pace(job->expected, seats));
    span_limit_chunks(&job->span, job->expected, seats);
    if (!root) {
        job_fail(job, -ENOMEM);
        return false;
    }
    root->rest.left = job->span.units;
    root->claims = job->caller.claims;
    if (root->claims) /* A claim of no units shows how many the caller has left. */
        span_claim(&job->span, job->caller.claims, SPAN_BACK, &root->rest, 0);
    start_piece(&root->task, worker);
    return true;
}
