#include "common/runtime/frame.h"

#include "common/base/util.h"

/* A batch that may end early does so once it has this much output. */
#define LARGE_OUTPUT_SIZE (8U << 20)

/* A callback that reads many items before it emits anything may have this many items' output. */
#define MAX_UNANSWERED 8

static void deposit(struct frame *frame)
{
    if (!frame->segment)
        return;
    work_deposit(frame->work, frame->segment);
    frame->segment = NULL;
    frame->task.result = NULL;
}

void frame_drop(struct frame *frame)
{
    free(frame->segment);
    frame->segment = NULL;
    if (frame->slot)
        work_return_slot(frame->work, frame->slot);
    frame->slot = NULL;
    free(frame->spent);
    frame->spent = NULL;
}

void frame_leave(struct frame *frame)
{
    deposit(frame);
    frame_drop(frame);
}

bool frame_cover(struct frame *frame, uint64_t first, uint64_t end)
{
    struct work *work = frame->work;
    if (!work->routine->reduces)
        return true;
    if (frame->segment && frame->segment->end == first && !work->deterministic) {
        frame->segment->end = end;
        return true;
    }
    deposit(frame);
    frame->segment = work_new_accumulator(work, first, end);
    frame->task.result = frame->segment ? frame->segment->bytes : NULL;
    return frame->segment;
}

int frame_run_batch(struct frame *frame, struct batch *batch, const ws_range ranges[static 2],
                    int64_t begin, int64_t end, bool may_end_early)
{
    *batch = (struct batch){
        .items = { ranges[0].data, ranges[0].size, 0 },
        .output = { ranges[1].data, ranges[1].size, 0 },
        .next_index = begin,
        .end_index = end,
        .may_end_early = may_end_early,
        .allowance = RECORD_MAX_SIZE,
    };
    if (end <= begin || !frame_cover(frame, (uint64_t)begin, (uint64_t)end))
        return 0;
    frame->batch = batch;
    const int value = frame->work->routine->entry.each(&frame->task);
    frame->batch = NULL;
    if (batch->has_ended_early && frame->segment)
        frame->segment->end = (uint64_t)batch->next_index;
    return value;
}

bool frame_next(ws_task *task, ws_range *item)
{
    struct batch *batch = frame_of(task)->batch;
    if (!batch || batch->next_index == batch->end_index)
        return false;
    batch->has_ended_early = batch->may_end_early && batch->items.used &&
                             batch->output.used + batch->spill.used >= LARGE_OUTPUT_SIZE;
    if (batch->has_ended_early || !records_read(&batch->items, item))
        return false;
    batch->unanswered++;
    task->item_index = batch->next_index++;
    return true;
}

static int spill(struct records *records, const void *data, size_t size)
{
    if (records_write(records, data, size))
        return 0;
    const size_t room = 2 * records->used + record_space(size);
    uint8_t *larger = realloc(records->data, room);
    if (!larger)
        return -ENOMEM;
    *records = (struct records){ larger, room, records->used };
    records_write(records, data, size);
    return 0;
}

/* The limit on output is for each item, since wsd chooses how many of them a batch has. */
static bool take_allowance(struct batch *batch, size_t size)
{
    if (batch->unanswered)
        batch->allowance = MIN(batch->unanswered, MAX_UNANSWERED) * RECORD_MAX_SIZE;
    batch->unanswered = 0;
    if (size > RECORD_MAX_SIZE || MAX(size, sizeof(uint64_t)) > batch->allowance)
        return false;
    batch->allowance -= MAX(size, sizeof(uint64_t));
    return true;
}

int frame_emit(ws_task *task, const void *data, size_t size)
{
    struct batch *batch = frame_of(task)->batch;
    int r = 0;
    if (!batch)
        r = -EOPNOTSUPP;
    else if (!take_allowance(batch, size))
        r = -EMSGSIZE;
    else if (batch->may_end_early && !batch->output.size)
        return 0; /* The foreach has no sink. */
    else if (batch->spill.used || !records_write(&batch->output, data, size))
        r = spill(&batch->spill, data, size);
    if (r < 0)
        work_fail(frame_of(task)->work, r);
    return r;
}

static struct scratch_slot *slot_of(ws_task *task)
{
    struct frame *frame = frame_of(task);
    if (!frame->slot)
        frame->slot = work_take_slot(frame->work);
    return frame->slot;
}

uint32_t frame_slot(ws_task *task)
{
    const struct scratch_slot *slot = slot_of(task);
    return slot ? slot->number : 0;
}

void *frame_scratch(ws_task *task, size_t size, void (*destroy)(void *scratch))
{
    struct scratch_slot *slot = slot_of(task);
    if (slot && !slot->scratch && (slot->scratch = calloc(1, MAX(size, 1)))) {
        slot->size = size;
        slot->destroy = destroy;
    }
    return slot && size <= slot->size ? slot->scratch : NULL;
}
