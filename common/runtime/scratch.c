#include "common/runtime/scratch.h"

struct scratch_slot *scratch_take(struct scratch *scratch, bool may_create)
{
    HOLD_LOCK(&scratch->lock);
    struct scratch_slot *slot = scratch->idle;
    if (slot)
        scratch->idle = slot->next;
    else if (may_create && (slot = calloc(1, sizeof *slot)))
        slot->number = scratch->count++;
    return slot;
}

void scratch_give_back(struct scratch *scratch, struct scratch_slot *slot)
{
    HOLD_LOCK(&scratch->lock);
    slot->next = scratch->idle;
    scratch->idle = slot;
}

void scratch_destroy(struct scratch *scratch)
{
    for (struct scratch_slot *slot; (slot = scratch_take(scratch, false)); free(slot)) {
        if (slot->destroy)
            slot->destroy(slot->space);
        free(slot->space);
    }
}
