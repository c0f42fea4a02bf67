#include "libclient/memory/heap.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <ws/client.h>

#include "common/base/memfd.h"
#include "libclient/memory/oom_score.h"

#define MAX_SIZE ((size_t)PTRDIFF_MAX / 2)

/*
 * The heap doubles from FIRST_ARENA_SIZE until it reaches SMALL_HEAP_SIZE. From then on it grows by
 * an eighth, or by SMALL_HEAP_SIZE if that is more.
 */
#define FIRST_ARENA_SIZE ((size_t)2 << 20)
#define SMALL_HEAP_SIZE  ((size_t)64 << 20)
#define GROWTH_PARTS     8

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Rounds a size up to a power of two between a cache line and a page, or else to whole pages. */
static size_t round_size(size_t size)
{
    size_t unit = CACHE_LINE;
    while (unit < MIN(size, page_size()))
        unit *= 2;
    return divide_up(MAX(size, 1), unit) * unit;
}

/* Regions that overlap compare as equal, so a key of one byte finds the region that contains it. */
static int compare_regions(const void *left, const void *right)
{
    const struct region *a = left, *b = right;
    if ((uintptr_t)a->data + (a->size - 1) < (uintptr_t)b->data)
        return -1;
    return (uintptr_t)b->data + (b->size - 1) < (uintptr_t)a->data;
}

static char *start_of(const struct region *region)
{
    return region->data - region->guard_size;
}

static size_t extent_of(const struct region *region)
{
    return region->size + 2 * region->guard_size;
}

static void unmap(struct region *region)
{
    if (!region->is_unmapped)
        munmap(start_of(region), extent_of(region));
    backing_close(&region->backing);
}

static void region_free(void *pointer)
{
    struct region *region = pointer;
    unmap(region);
    free(region);
}

static size_t *total_for(struct heap *heap, const struct region *region)
{
    return region->is_arena       ? &heap->arena_bytes
           : region->is_inherited ? &heap->inherited_bytes
                                  : NULL;
}

static void remove_region(struct heap *heap, struct region *region)
{
    Wsd__RemoveBuffer remove = WSD__REMOVE_BUFFER__INIT;
    WIRE_SET(&remove, id, region->id);
    if (region->id)
        connection_post(heap->connection, REQUEST(REMOVE_BUFFER, remove_buffer, &remove));

    struct extent *whole = extents_at(&heap->extents, (uintptr_t)region->data);
    if (whole)
        extents_remove(&heap->extents, whole);
    if (total_for(heap, region))
        *total_for(heap, region) -= region->size;
    if (region->is_arena)
        oom_score_add_buffers(-(int64_t)region->size);
    if (heap->spare == region)
        heap->spare = NULL;
    tdelete(region, &heap->regions, compare_regions);
    region_free(region);
}

/*
 * Adds a region, which takes over the mapping and the descriptor in `model`. The region is one
 * extent, which is free if `owner` is NULL. It is not registered with the daemon here.
 */
static int add_region(struct heap *heap, struct region model, struct allocation *owner,
                      struct error *error)
{
    struct region *region = malloc(sizeof *region);
    if (region)
        *region = model;
    if (!region || !tsearch(region, &heap->regions, compare_regions)) {
        unmap(&model);
        free(region);
        return fail_memory(error);
    }
    madvise(start_of(region), extent_of(region),
            region->is_inherited ? MADV_DOFORK : MADV_DONTFORK);
    /*
     * A core file would hold every page of a shared region, even untouched ones. So only the first
     * regions, up to SMALL_HEAP_SIZE, are included in it.
     */
    size_t *total = total_for(heap, region);
    if (total && (*total += region->size) <= SMALL_HEAP_SIZE)
        madvise(region->data, region->size, MADV_DODUMP);

    if (region->is_arena)
        oom_score_add_buffers((int64_t)region->size);

    struct extent *extent = extents_add(&heap->extents, region->data, region->size, region, owner);
    if (!extent) {
        remove_region(heap, region);
        return fail_memory(error);
    }
    if (owner)
        owner->extent = extent;
    return 0;
}

/*
 * Whether a new mapping has landed on a parent's region that a child of fork() could not reserve.
 * If so, the mapping is turned into the reservation, and the caller must map again.
 */
static bool has_taken_parents_place(void *regions, const struct region *model)
{
    if (!tfind(model, &regions, compare_regions))
        return false;
    (void)mmap(start_of(model), extent_of(model), PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return true;
}

/* Maps `fd` as a new region, which takes it over. A negative `fd` is returned as the failure. */
static int add_shared(struct heap *heap, struct region model, int fd, struct allocation *owner,
                      struct error *error)
{
    if (fd < 0)
        return fd;
    do {
        void *data;
        const int r = memfd_map(fd, model.size, model.readonly ? PROT_READ : PROT_READ | PROT_WRITE,
                                &data, error);
        if (r < 0) {
            close(fd);
            return r;
        }
        model.data = data;
    } while (has_taken_parents_place(heap->regions, &model));
    model.backing.file = kept_fd_take(fd);
    if (model.is_users_file)
        backing_spare_descriptor(&model.backing, model.readonly);
    return add_region(heap, model, owner, error);
}

/* Adds a region in a new memfd. It is an arena if `owner` is NULL, or else a buffer with flags. */
static int add_memfd(struct heap *heap, size_t size, uint32_t flags, struct allocation *owner,
                     struct error *error)
{
    return add_shared(heap,
                      (struct region){ .size = size,
                                       .is_arena = !owner,
                                       .is_inherited = flags & WS_INHERIT,
                                       .is_exported = flags & WS_EXPORT },
                      memfd_new("wsd-buffers", size, error), owner, error);
}

static int add_guarded(struct heap *heap, size_t size, bool is_inherited, struct allocation *owner,
                       struct error *error)
{
    const size_t page = page_size();
    struct region region = { .size = divide_up(MAX(size, 1), page) * page,
                             .backing = BACKING_NONE,
                             .is_inherited = is_inherited,
                             .guard_size = page };
    do {
        char *mapping = mmap(NULL, extent_of(&region), PROT_NONE,
                             (is_inherited ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED)
            return fail_errno(error, "cannot map %zu bytes: %m", size);
        region.data = mapping + page;
    } while (has_taken_parents_place(heap->regions, &region));
    if (mprotect(region.data, region.size, PROT_READ | PROT_WRITE) == 0)
        return add_region(heap, region, owner, error);
    unmap(&region);
    return fail(error, -ENOMEM, "cannot map %zu bytes", size);
}

/*
 * Adds an arena that holds a whole number of buffers of this size. If a large arena cannot be made,
 * as under a tight limit, it makes one that holds a single buffer.
 */
static int add_arena(struct heap *heap, size_t size, struct error *error)
{
    const size_t total = heap->arena_bytes, least = MAX(size, page_size());
    const size_t step = total < SMALL_HEAP_SIZE ? MAX(total, FIRST_ARENA_SIZE)
                                                : MAX(total / GROWTH_PARTS, SMALL_HEAP_SIZE);
    return step >= 2 * least && add_memfd(heap, step / least * least, 0, NULL, error) == 0
               ? 0
               : add_memfd(heap, least, 0, NULL, error);
}

/*
 * Allocates an extent in an existing arena. It skips an arena that is not registered and whose
 * descriptor the program has closed, since that can never be sent to the daemon.
 */
static struct extent *take_usable(struct heap *heap, size_t size, size_t align,
                                  struct allocation *owner)
{
    for (struct extent *extent; (extent = extents_take(&heap->extents, size, align, owner));) {
        const struct region *arena = extent->region;
        if (arena->id || kept_fd_get(&arena->backing.file) >= 0)
            return extent;
        extents_give_back(&heap->extents, extent, false);
    }
    return NULL;
}

static int take_from_arena(struct heap *heap, size_t size, struct allocation *owner,
                           struct error *error)
{
    size = round_size(size);
    const size_t align = MIN(size, page_size());
    if ((owner->extent = take_usable(heap, size, align, owner)))
        return 0;
    const int r = add_arena(heap, size, error);
    return r < 0 || (owner->extent = extents_take(&heap->extents, size, align, owner))
               ? r
               : fail_memory(error);
}

/*
 * Fills in an allocation that has its extent, and sets *out. If `r` is a failure, it frees the
 * allocation instead.
 */
static int finish_allocation(struct allocation *allocation, size_t size, int r,
                             struct allocation **out)
{
    if (r < 0) {
        free(allocation);
        return r;
    }
    struct region *region = allocation->region = allocation->extent->region;
    allocation->offset = region->guard_size
                             ? (region->size - MAX(size, 1)) / CACHE_LINE * CACHE_LINE
                             : allocation->extent->start - (uintptr_t)region->data;
    allocation->size = size;
    allocation->holders = 1;
    *out = allocation;
    return 0;
}

void heap_init(struct heap *heap, struct connection *connection)
{
    *heap = (struct heap){ .connection = connection };
}

void heap_forget_arenas(struct heap *heap)
{
    oom_score_add_buffers(-(int64_t)heap->arena_bytes);
    heap->arena_bytes = 0;
}

void heap_deinit(struct heap *heap)
{
    extents_deinit(&heap->extents);
    tdestroy(heap->regions, region_free);
}

static void forget_id(const void *node, VISIT visit, int depth)
{
    (void)visit, (void)depth;
    (*(struct region *const *)node)->id = 0;
}

void heap_move(struct heap *heap, struct connection *connection)
{
    heap->connection = connection;
    twalk(heap->regions, forget_id);
}

static void disown_region(const void *node, VISIT visit, int depth)
{
    forget_id(node, visit, depth);
    struct region *region = *(struct region *const *)node;
    if (region->is_inherited || region->is_parents)
        return;
    region->is_parents = true;
    region->is_unmapped =
        mmap(start_of(region), extent_of(region), PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED;
    backing_close(&region->backing);
    region->is_arena = false;
}

void heap_disown(struct heap *heap)
{
    twalk(heap->regions, disown_region);
    extents_retire_free_space(&heap->extents);
    heap_forget_arenas(heap);
    heap->spare = NULL;
}

int heap_alloc(struct heap *heap, size_t size, uint32_t flags, struct allocation **out,
               struct error *error)
{
    if (size > MAX_SIZE)
        return fail(error, -ENOMEM, "%zu bytes are more than any buffer can have", size);
    struct allocation *allocation = calloc(1, sizeof *allocation);
    const bool is_guarded = !heap->connection && !(flags & WS_EXPORT);
    const int r = !allocation  ? fail_memory(error)
                  : is_guarded ? add_guarded(heap, size, flags & WS_INHERIT, allocation, error)
                  : flags      ? add_memfd(heap, MAX(size, 1), flags, allocation, error)
                               : take_from_arena(heap, size, allocation, error);
    return finish_allocation(allocation, size, r, out);
}

int heap_map_file(struct heap *heap, int fd, size_t size, bool readonly, struct allocation **out,
                  struct error *error)
{
    struct allocation *allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return fail_memory(error);
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int r =
        copy < 0 ? fail_errno(error, "cannot keep a descriptor of the file: %m; raise `ulimit -n`")
                 : add_shared(
                       heap,
                       (struct region){ .size = size, .readonly = readonly, .is_users_file = true },
                       copy, allocation, error);
    return finish_allocation(allocation, size, r, out);
}

static struct allocation *find(struct heap *heap, const void *address)
{
    const struct extent *extent = extents_at(&heap->extents, (uintptr_t)address);
    struct allocation *allocation = extent ? extent->owner : NULL;
    return allocation && !allocation->freed ? allocation : NULL;
}

void heap_free(struct heap *heap, const void *data)
{
    struct allocation *allocation = find(heap, data);
    if (!allocation || data != allocation_data(allocation))
        return;
    allocation->freed = true;
    memset(heap->recent, 0, sizeof heap->recent);
    heap_release(heap, allocation);
}

struct allocation *heap_hold(struct heap *heap, const void *address)
{
    struct allocation **recent =
        &heap->recent[((uintptr_t)address * 0x9e3779b1U >> 28) % HEAP_RECENT];
    struct allocation *allocation = *recent;
    if (!allocation || address != allocation_data(allocation))
        allocation = *recent = find(heap, address);
    if (allocation)
        allocation->holders++;
    return allocation;
}

/* Zeroes an extent that was freed into `free_space`. Pages now all free go back to the kernel. */
static void wipe(const struct extent *freed, const struct extent *free_space)
{
    const size_t page = page_size();
    const uintptr_t end = freed->start + freed->size, first_page = freed->start / page * page;
    const uintptr_t pages_end = divide_up(end, page) * page;
    /* An extent is whole pages, or lies within one. Locked pages cannot be given up. */
    if (first_page < free_space->start || pages_end > free_space->start + free_space->size ||
        madvise((void *)first_page, pages_end - first_page, MADV_REMOVE) < 0)
        memset((void *)freed->start, 0, freed->size);
}

static bool is_empty(const struct heap *heap, const struct region *region)
{
    const struct extent *first = extents_at(&heap->extents, (uintptr_t)region->data);
    return !first->owner && first->size == region->size;
}

/* One small arena is kept, so that a loop that allocates and frees doesn't make one each time. */
static void keep_as_spare(struct heap *heap, struct region *arena)
{
    if (heap->spare && heap->spare != arena && is_empty(heap, heap->spare))
        remove_region(heap, heap->spare);
    heap->spare = arena;
}

void heap_release(struct heap *heap, struct allocation *allocation)
{
    if (--allocation->holders)
        return;
    struct region *region = allocation->region;
    const struct extent freed = *allocation->extent;
    const struct extent *free_space =
        extents_give_back(&heap->extents, allocation->extent, region->is_arena);
    free(allocation);
    const bool has_emptied = free_space->size == region->size;
    if (has_emptied &&
        (!region->is_arena || region->is_refused || region->size > SMALL_HEAP_SIZE)) {
        remove_region(heap, region);
    } else if (region->is_arena) {
        wipe(&freed, free_space);
        if (has_emptied)
            keep_as_spare(heap, region);
    }
}
