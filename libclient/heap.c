#include "libclient/heap.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/mman.h>

#include "proto/memfd.h"
#include "proto/util.h"

#define LEAST_ORDER       6  /* A cache line. */
#define FIRST_ARENA_ORDER 24 /* 16 MiB. */
#define MAX_SIZE          ((size_t)PTRDIFF_MAX / 2)

static uint8_t order_for(size_t size)
{
    return size <= 1U << LEAST_ORDER ? LEAST_ORDER : (uint8_t)(64 - __builtin_clzll(size - 1));
}

/* Regions that overlap are equal, so a region of one byte finds the one that has it. */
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

static void unmap(const struct region *region)
{
    if (!region->is_unmapped)
        munmap(start_of(region), extent_of(region));
    closep(&region->fd);
}

static void region_free(void *pointer)
{
    struct region *region = pointer;
    buddy_deinit(&region->root, free);
    unmap(region);
    free(region);
}

int heap_register(struct heap *heap, struct region *region, struct error *error)
{
    if (region->id || !heap->link)
        return 0;
    Wsd__AddBuffer add = WSD__ADD_BUFFER__INIT;
    WIRE_SET(&add, size, region->size);
    WIRE_SET(&add, readonly, region->readonly);
    Wsd__Request *request = REQUEST(ADD_BUFFER, add_buffer, &add);
    CLEANUP(wire_reply_freep) Wsd__Reply *reply = NULL;
    const int r =
        link_call(heap->link, request, region->fd, WSD__REPLY__BODY_BUFFER, &reply, error);
    if (r == 0)
        region->id = reply->buffer->id;
    return r;
}

static void remove_region(struct heap *heap, struct region *region)
{
    Wsd__RemoveBuffer remove = WSD__REMOVE_BUFFER__INIT;
    WIRE_SET(&remove, id, region->id);
    Wsd__Request *request = REQUEST(REMOVE_BUFFER, remove_buffer, &remove);
    struct error ignored; /* A daemon that is gone has let go already. */
    if (region->id)
        link_call(heap->link, request, -1, WSD__REPLY__BODY__NOT_SET, NULL, &ignored);

    tdelete(region, &heap->regions, compare_regions);
    list_unlink(&region->link);
    region_free(region);
}

/* Takes the mapping and the descriptor in `model`. It needs no daemon until a job uses it. */
static int add_region(struct heap *heap, struct region model, struct region **out,
                      struct error *error)
{
    struct region *region = malloc(sizeof *region);
    if (!region) {
        unmap(&model);
        return fail_memory(error);
    }
    *region = model;
    buddy_init(&region->root, order_for(region->size));
    list_init(&region->link);
    madvise(start_of(region), extent_of(region),
            region->is_inherited ? MADV_DOFORK : MADV_DONTFORK);

    const int r = tsearch(region, &heap->regions, compare_regions)
                      ? heap_register(heap, region, error)
                      : fail_memory(error);
    if (r < 0 && !link_was_lost(r)) {
        remove_region(heap, region);
        return r;
    }
    *out = region;
    return 0;
}

/*
 * In a child of fork(), a new mapping may land on a parent's region that could not be reserved.
 * Then it stays there as the reservation, and the caller must map again.
 */
static bool has_taken_parents_place(const struct heap *heap, const struct region *model)
{
    if (!tfind(model, &heap->regions, compare_regions))
        return false;
    (void)mmap(start_of(model), extent_of(model), PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return true;
}

/* Takes the descriptor in `model`, which may be a failure instead. */
static int add_shared(struct heap *heap, struct region model, struct region **out,
                      struct error *error)
{
    if (model.fd < 0)
        return model.fd;
    do {
        void *data;
        const int r = memfd_map(model.fd, model.size,
                                model.readonly ? PROT_READ : PROT_READ | PROT_WRITE, &data, error);
        if (r < 0) {
            close(model.fd);
            return r;
        }
        model.data = data;
    } while (has_taken_parents_place(heap, &model));
    return add_region(heap, model, out, error);
}

static int add_memfd(struct heap *heap, size_t size, bool is_inherited, struct region **out,
                     struct error *error)
{
    const int fd = memfd_new("wsd-buffers", size, error);
    return add_shared(heap, (struct region){ .size = size, .fd = fd, .is_inherited = is_inherited },
                      out, error);
}

static int add_guarded(struct heap *heap, size_t size, bool is_inherited, struct region **out,
                       struct error *error)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    struct region region = { .size = divide_up(MAX(size, 1), page) * page,
                             .fd = -1,
                             .is_inherited = is_inherited,
                             .guard_size = page };
    do {
        char *mapping = mmap(NULL, extent_of(&region), PROT_NONE,
                             (is_inherited ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
        if (mapping == MAP_FAILED)
            return fail_errno(error, "cannot map %zu bytes: %m", size);
        region.data = mapping + page;
    } while (has_taken_parents_place(heap, &region));
    if (mprotect(region.data, region.size, PROT_READ | PROT_WRITE) == 0)
        return add_region(heap, region, out, error);
    unmap(&region);
    return fail(error, -ENOMEM, "cannot map %zu bytes", size);
}

static bool is_arena(const struct region *region)
{
    return !list_is_empty(&region->link);
}

static int find_room(struct heap *heap, uint8_t order, struct region **out, struct error *error)
{
    size_t total = 0;
    list_for_each(node, &heap->arenas) {
        *out = CONTAINER_OF(node, struct region, link);
        if ((*out)->root.free_order >= order)
            return 0;
        total += (*out)->size;
    }
    const size_t size = (size_t)1 << MAX(MAX(order, FIRST_ARENA_ORDER), order_for(total / 2));
    const int r = add_memfd(heap, size, false, out, error);
    if (r == 0)
        list_append(&heap->arenas, &(*out)->link);
    return r;
}

/* One empty arena is kept, so that a loop that allocates and frees doesn't make one each time. */
static void remove_if_unused(struct heap *heap, struct region *region)
{
    if (!buddy_is_empty(&region->root))
        return;
    if (!is_arena(region)) {
        remove_region(heap, region);
        return;
    }
    list_for_each(node, &heap->arenas) {
        struct region *other = CONTAINER_OF(node, struct region, link);
        if (other != region && buddy_is_empty(&other->root)) {
            remove_region(heap, other);
            return;
        }
    }
}

static int carve(struct heap *heap, struct region *region, size_t size, void **out,
                 struct error *error)
{
    struct allocation *allocation = malloc(sizeof *allocation);
    struct block *block =
        allocation ? buddy_take(&region->root,
                                is_arena(region) ? order_for(size) : region->root.order, allocation)
                   : NULL;
    if (!block) {
        free(allocation);
        remove_if_unused(heap, region);
        return fail_memory(error);
    }
    const size_t offset = region->guard_size
                              ? (region->size - MAX(size, 1)) >> LEAST_ORDER << LEAST_ORDER
                              : block->offset;
    *allocation = (struct allocation){ region, block, offset, size, 1, false };
    *out = region->data + offset;
    return 0;
}

void heap_init(struct heap *heap, struct link *link)
{
    *heap = (struct heap){ .link = link };
    list_init(&heap->arenas);
}

void heap_deinit(struct heap *heap)
{
    tdestroy(heap->regions, region_free);
}

static void forget_id(const void *node, VISIT visit, int depth)
{
    (void)visit, (void)depth;
    (*(struct region *const *)node)->id = 0;
}

void heap_move(struct heap *heap, struct link *link)
{
    heap->link = link;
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
    closep(&(int){ take_fd(&region->fd) });
    list_unlink(&region->link);
}

void heap_disown(struct heap *heap)
{
    twalk(heap->regions, disown_region);
}

int heap_alloc(struct heap *heap, size_t size, bool is_inherited, void **out, struct error *error)
{
    if (size > MAX_SIZE)
        return fail(error, -ENOMEM, "%zu bytes are more than any buffer can have", size);
    struct region *region = NULL;
    const int r = !heap->link    ? add_guarded(heap, size, is_inherited, &region, error)
                  : is_inherited ? add_memfd(heap, MAX(size, 1), true, &region, error)
                                 : find_room(heap, order_for(size), &region, error);
    return r < 0 ? r : carve(heap, region, size, out, error);
}

int heap_map_file(struct heap *heap, int fd, size_t size, void **out, struct error *error)
{
    struct region *file = NULL;
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int r =
        copy < 0 ? fail_errno(error, "cannot keep a descriptor of the file: %m")
                 : add_shared(heap, (struct region){ .size = size, .fd = copy, .readonly = true },
                              &file, error);
    return r < 0 ? r : carve(heap, file, size, out, error);
}

static struct allocation *find(struct heap *heap, const void *address)
{
    const struct region byte = { .data = (char *)address, .size = 1 };
    struct region *const *found = tfind(&byte, &heap->regions, compare_regions);
    struct allocation *allocation =
        found ? buddy_owner_at(&(*found)->root, (uint64_t)(byte.data - (*found)->data)) : NULL;
    return allocation && !allocation->freed ? allocation : NULL;
}

void heap_free(struct heap *heap, const void *data)
{
    struct allocation *allocation = find(heap, data);
    if (!allocation || data != allocation->region->data + allocation->offset)
        return;
    allocation->freed = true;
    memset(heap->recent, 0, sizeof heap->recent);
    heap_let_go(heap, allocation);
}

struct allocation *heap_hold(struct heap *heap, const void *address)
{
    struct allocation **recent =
        &heap->recent[((uintptr_t)address * 0x9e3779b1U >> 28) % HEAP_RECENT];
    struct allocation *allocation = *recent;
    if (!allocation || address != allocation->region->data + allocation->offset)
        allocation = *recent = find(heap, address);
    if (allocation)
        allocation->holders++;
    return allocation;
}

/* Zeroes a block that was freed into one of `free_size` bytes, giving up its pages if it can. */
static void wipe(const struct region *arena, size_t offset, size_t size, size_t free_size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (free_size < page ||
        madvise(arena->data + offset / page * page, MAX(size, page), MADV_REMOVE))
        memset(arena->data + offset, 0, size);
}

void heap_let_go(struct heap *heap, struct allocation *allocation)
{
    if (--allocation->holders)
        return;
    struct region *region = allocation->region;
    const size_t offset = allocation->block->offset;
    const size_t size = (size_t)1 << allocation->block->order;
    const size_t free_size = (size_t)1 << buddy_give_back(allocation->block);
    free(allocation);
    if (is_arena(region))
        wipe(region, offset, size, free_size);
    remove_if_unused(heap, region);
}
