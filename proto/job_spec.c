#include "proto/job_spec.h"

#include <inttypes.h>

int job_spec_check(const struct job_spec *spec, const ws_entry *entry, struct error *error)
{
    if (spec->flags & ~(uint64_t)(JOB_OFFLOAD | JOB_FIXED_SPLIT))
        return fail(error, -EINVAL, "the job has unknown flags: %#" PRIx64, spec->flags);
    if (spec->min_grain < 0)
        return fail(error, -EINVAL, "min_grain is negative: %" PRId64, spec->min_grain);
    if (spec->args_size > JOB_MAX_ARGS_SIZE)
        return fail(error, -EINVAL,
                    "args_size is %" PRIu64 ", over the limit of %d; pass the data in a range",
                    spec->args_size, JOB_MAX_ARGS_SIZE);
    if (spec->range_count > WS_MAX_RANGES)
        return fail(error, -EINVAL, "range_count is %" PRIu64 ", over the limit of %d",
                    spec->range_count, WS_MAX_RANGES);
    if (entry->args_size != WS_ANY && spec->args_size != entry->args_size)
        return fail(error, -EINVAL,
                    "callback '%s' takes %" PRIu64 " bytes of arguments, but args_size is %" PRIu64,
                    entry->name, entry->args_size, spec->args_size);
    if (entry->range_count != WS_ANY && spec->range_count != entry->range_count)
        return fail(error, -EINVAL,
                    "callback '%s' has a range_count of %" PRIu64 ", but the job's is %" PRIu64,
                    entry->name, entry->range_count, spec->range_count);
    return 0;
}

int job_spec_check_range(const struct job_spec *spec, const ws_entry *entry, size_t index,
                         uint64_t start, uint64_t buffer_size, bool readonly, struct error *error)
{
    const struct range_ref *range = &spec->ranges[index];
    const ws_range_spec *wanted = &entry->ranges[index];
    const uint64_t offset = range->offset - start;

    if (offset > buffer_size || range->size > buffer_size - offset)
        return fail(error, -EINVAL,
                    "range %zu runs past the end of its buffer: %" PRIu64
                    " bytes at offset %" PRIu64 ", in a buffer of %" PRIu64,
                    index, range->size, offset, buffer_size);
    if (readonly && !wanted->readonly)
        return fail(error, -EINVAL,
                    "range %zu is a read-only file, but callback '%s' does not declare it "
                    ".readonly",
                    index, entry->name);
    /* Mappings start on a page, so an offset is aligned just as the address is. */
    if (wanted->align && range->offset & (wanted->align - 1))
        return fail(error, -EINVAL, "range %zu is not aligned to the %u bytes that '%s' needs",
                    index, wanted->align, entry->name);

    if (!wanted->item_size || spec->end <= spec->begin)
        return 0;
    const uint64_t items = range->size / wanted->item_size;
    if (spec->begin < 0 || (uint64_t)spec->end > items)
        return fail(error, -EINVAL,
                    "range %zu holds %" PRIu64 " items of %" PRIu64 " bytes, which does not cover "
                    "the indices [%" PRId64 ", %" PRId64 ")",
                    index, items, wanted->item_size, spec->begin, spec->end);
    return 0;
}

int job_status_of(int value, const ws_entry *entry, struct error *error)
{
    /* Passed on as it is, a negative value would read as one of wsd's own errors. */
    if (value < 0)
        return fail(error, -EREMOTEIO,
                    "callback '%s' returned %d; report a failure with a positive value",
                    entry->name, value);
    return fail(error, value, "callback '%s' returned %d", entry->name, value);
}
