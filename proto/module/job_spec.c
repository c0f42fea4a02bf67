#include "proto/module/job_spec.h"

#include <inttypes.h>
#include <sys/param.h>

const struct routine *routine_without_callback(const struct job_spec *spec)
{
    static const struct routine join = { .entry.name = "(none)", .kind = KIND_JOIN };
    static const struct routine batch = {
        .entry = { .name = "(batch)",
                   .range_count = 2,
                   .result_size = 2 * sizeof(uint64_t),
                   .ranges = { { .align = 8, .readonly = true }, { .align = 8 } } },
        .kind = KIND_BATCH,
    };
    return spec->stream ? &batch : &join;
}

static int check_kind(const struct job_spec *spec, const struct routine *routine,
                      uint64_t after_count, struct error *error)
{
    const char *name = routine->entry.name;
    const uint64_t splits = spec->flags & (JOB_FIXED_SPLIT | JOB_DETERMINISTIC);
    if (routine->kind == KIND_JOIN && !after_count)
        return fail(error, -EINVAL, "the job has no callback; get one from ws_resolve()");
    if (spec->stream && (routine->kind != KIND_BATCH || after_count || spec->begin < 0))
        return fail(error, -EINVAL, "a batch has a callback, an `after` or a negative index");
    if (splits && routine->kind != KIND_LOOP)
        return fail(error, -EINVAL,
                    "WS_FIXED_SPLIT and WS_DETERMINISTIC are for loops, unlike '%s'", name);
    if (splits == (JOB_FIXED_SPLIT | JOB_DETERMINISTIC))
        return fail(error, -EINVAL,
                    "WS_FIXED_SPLIT depends on the pool's size, so it cannot be "
                    "WS_DETERMINISTIC");
    if (after_count > JOB_MAX_AFTER)
        return fail(error, -EINVAL, "after_count is %" PRIu64 ", over the limit of %d", after_count,
                    JOB_MAX_AFTER);
    return 0;
}

static int check_result(const struct job_spec *spec, const struct routine *routine,
                        struct error *error)
{
    const ws_entry *entry = &routine->entry;
    const uint64_t size = job_spec_result_size(spec, routine);
    if (size > JOB_MAX_RESULT_SIZE)
        return fail(error, -EINVAL, "result_size is %" PRIu64 ", over the limit of %d; use a range",
                    size, JOB_MAX_RESULT_SIZE);
    if (spec->result_size && routine->kind != KIND_TASK && routine->kind != KIND_BATCH &&
        !routine->reduces)
        return fail(error, -EINVAL, "callback '%s' has no result, since it has no .combine",
                    entry->name);
    if (size < entry->result_size || (routine->reduces && !size))
        return fail(error, -EINVAL,
                    "callback '%s' needs a result_size of at least %" PRIu64 ", but it is %" PRIu64,
                    entry->name, MAX(entry->result_size, 1), size);
    return 0;
}

int job_check_priority_and_grain(uint64_t rank, int64_t min_grain, struct error *error)
{
    if (rank >= RANK_COUNT)
        return fail(error, -EINVAL, "priority is %" PRId64 "; use WS_BATCH, WS_NORMAL or WS_URGENT",
                    priority_of(rank));
    return min_grain < 0 ? fail(error, -EINVAL, "min_grain is negative: %" PRId64, min_grain) : 0;
}

int job_spec_check(const struct job_spec *spec, const struct routine *routine, uint64_t after_count,
                   struct error *error)
{
    const ws_entry *entry = &routine->entry;
    const uint64_t of_its_kind = routine->kind == KIND_BATCH ? JOB_MAY_END_EARLY
                                 : routine->kind == KIND_EACH
                                     ? JOB_MAY_SUSPEND | (after_count == 1 ? JOB_RESUMES : 0)
                                     : 0;
    if (spec->flags & ~(JOB_OFFLOAD | JOB_FIXED_SPLIT | JOB_DETERMINISTIC | of_its_kind))
        return fail(error, -EINVAL, "the job has unknown flags: %#" PRIx64, spec->flags);
    int r = check_kind(spec, routine, after_count, error);
    if (r < 0 || (r = job_check_priority_and_grain(spec->rank, spec->min_grain, error)) < 0)
        return r;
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
    return check_result(spec, routine, error);
}

int job_spec_check_range(const struct job_spec *spec, const struct routine *routine, size_t index,
                         uint64_t start, uint64_t buffer_size, bool readonly, struct error *error)
{
    const ws_entry *entry = &routine->entry;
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
    /* Mappings start on a page boundary, so an offset is aligned just as its address is. */
    if (wanted->align && range->offset & (wanted->align - 1))
        return fail(error, -EINVAL, "range %zu is not aligned to the %u bytes that '%s' needs",
                    index, wanted->align, entry->name);

    if (!wanted->item_size || routine->kind != KIND_LOOP || spec->end <= spec->begin)
        return 0;
    const uint64_t items = range->size / wanted->item_size;
    if (spec->begin < 0 || (uint64_t)spec->end > items)
        return fail(error, -EINVAL,
                    "range %zu holds %" PRIu64 " items of %" PRIu64 " bytes, which does not cover "
                    "the indices [%" PRId64 ", %" PRId64 ")",
                    index, items, wanted->item_size, spec->begin, spec->end);
    return 0;
}
