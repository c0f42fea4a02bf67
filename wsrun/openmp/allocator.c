#include "wsrun/openmp/allocator.h"

#include <search.h>

#include "wsrun/openmp/teams/entry.h"
#include "wsrun/openmp/teams/team.h"

/* The numbers in these two are those of omp.h. */
enum trait_key {
    TRAIT_SYNC_HINT = 1,
    TRAIT_ALIGNMENT,
    TRAIT_ACCESS,
    TRAIT_POOL_SIZE,
    TRAIT_FALLBACK,
    TRAIT_FALLBACK_DATA,
    TRAIT_PINNED,
    TRAIT_PARTITION,
};

enum fallback {
    FALLBACK_DEFAULT = 11,
    FALLBACK_NULL,
    FALLBACK_ABORT,
    FALLBACK_ALLOCATOR,
};

#define LAST_MEMORY_SPACE 4
#define DEFAULT_VALUE     UINTPTR_MAX

/* A handle is the address of a struct allocator, unless it is one of the small predefined ones. */
#define DEFAULT_HANDLE    1
#define PINNED_HANDLE     200
#define FIRST_MADE_HANDLE 4096

struct allocator {
    size_t alignment, pool_size;
    enum fallback fallback;
    uintptr_t fallback_handle;
    bool is_pinned;
    _Atomic size_t used;
};

/* This lies just before each allocation. */
struct header {
    void *block;
    uintptr_t handle;
    size_t size;
};

static _Atomic bool has_been_used;

bool allocator_has_been_used(void)
{
    return atomic_load(&has_been_used);
}

static void note_use(void)
{
    if (!atomic_load(&has_been_used))
        atomic_store(&has_been_used, true);
}

static bool set_trait(struct allocator *allocator, struct allocator_trait trait)
{
    static const struct {
        uintptr_t least, most;
    } valid[] = {
        [TRAIT_SYNC_HINT] = { 3, 6 },
        [TRAIT_ALIGNMENT] = { 1, SIZE_MAX / 2 },
        [TRAIT_ACCESS] = { 7, 10 },
        [TRAIT_POOL_SIZE] = { 0, SIZE_MAX },
        [TRAIT_FALLBACK] = { FALLBACK_DEFAULT, FALLBACK_ALLOCATOR },
        [TRAIT_FALLBACK_DATA] = { 0, UINTPTR_MAX },
        [TRAIT_PINNED] = { 0, 1 },
        [TRAIT_PARTITION] = { 15, 18 },
    };
    if (trait.key < TRAIT_SYNC_HINT || trait.key > TRAIT_PARTITION)
        return false;
    if (trait.value == DEFAULT_VALUE)
        return true;
    if (trait.key == TRAIT_ALIGNMENT)
        allocator->alignment = trait.value;
    else if (trait.key == TRAIT_POOL_SIZE)
        allocator->pool_size = trait.value;
    else if (trait.key == TRAIT_FALLBACK)
        allocator->fallback = (enum fallback)trait.value;
    else if (trait.key == TRAIT_FALLBACK_DATA)
        allocator->fallback_handle = trait.value;
    else if (trait.key == TRAIT_PINNED)
        allocator->is_pinned = trait.value;
    return trait.value >= valid[trait.key].least && trait.value <= valid[trait.key].most &&
           !(allocator->alignment & (allocator->alignment - 1));
}

ENTRY uintptr_t omp_init_allocator(uintptr_t space, int count, const struct allocator_trait *traits)
{
    struct allocator *allocator = need_memory(malloc(sizeof *allocator));
    *allocator = (struct allocator){ .pool_size = SIZE_MAX, .fallback = FALLBACK_DEFAULT };
    note_use();
    bool is_valid = space <= LAST_MEMORY_SPACE;
    for (int i = 0; i < count && is_valid; i++)
        is_valid = set_trait(allocator, traits[i]);
    if (is_valid)
        return (uintptr_t)allocator;
    free(allocator);
    return 0;
}

ENTRY void omp_destroy_allocator(uintptr_t handle)
{
    if (handle >= FIRST_MADE_HANDLE)
        free((void *)handle);
}

static uintptr_t environments_handle;

static void make_environments_allocator(void)
{
    const struct omp_settings *settings = settings_get();
    if (settings->trait_count &&
        !(environments_handle = omp_init_allocator(0, settings->trait_count, settings->traits)))
        report_warning("OMP_ALLOCATOR gives a trait a value that it cannot have, and is ignored");
    if (!environments_handle)
        environments_handle = settings->allocator;
}

ENTRY uintptr_t omp_get_default_allocator(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_environments_allocator);
    const uintptr_t handle = (uintptr_t)task_current()->controls.allocator;
    return handle ? handle : environments_handle;
}
ALIAS(omp_get_default_allocator_, omp_get_default_allocator);

ENTRY void omp_set_default_allocator(uintptr_t handle)
{
    task_current()->controls.allocator = handle ? handle : DEFAULT_HANDLE;
}

static struct allocator *allocator_of(uintptr_t handle)
{
    static struct allocator plain = { .pool_size = SIZE_MAX, .fallback = FALLBACK_NULL };
    static struct allocator pinned = { .pool_size = SIZE_MAX,
                                       .fallback = FALLBACK_DEFAULT,
                                       .is_pinned = true };
    return handle >= FIRST_MADE_HANDLE ? (struct allocator *)handle
           : handle == PINNED_HANDLE   ? &pinned
                                       : &plain;
}

/* `credit` is the size of an allocation from the same pool that is about to be freed. */
static bool take_from_pool(struct allocator *allocator, size_t size, size_t credit)
{
    if (allocator->pool_size == SIZE_MAX)
        return true;
    size_t used = atomic_load(&allocator->used);
    do {
        if (used - credit > allocator->pool_size || size > allocator->pool_size - (used - credit))
            return false;
    } while (!atomic_compare_exchange_weak(&allocator->used, &used, used + size));
    return true;
}

static void return_to_pool(struct allocator *allocator, size_t size)
{
    if (allocator->pool_size != SIZE_MAX)
        atomic_fetch_sub(&allocator->used, size);
}

/* Locks apply to whole pages, so a pinned block has pages of its own. */
static void *new_block(size_t size, bool is_pinned, bool is_zeroed)
{
    if (!is_pinned)
        return is_zeroed ? calloc(1, size) : malloc(size);
    void *block = map_zeros(size);
    if (!block || mlock(block, size) == 0)
        return block;
    munmap(block, size);
    return NULL;
}

/* `replaced` is the allocation that this one will take the place of, or NULL. */
static void *allocate(size_t alignment, size_t size, uintptr_t handle, bool is_zeroed,
                      const struct header *replaced)
{
    note_use();
    for (handle = handle ? handle : omp_get_default_allocator(); size;) {
        struct allocator *allocator = allocator_of(handle);
        alignment = MAX(MAX(alignment, allocator->alignment), alignof(max_align_t));
        const size_t credit = replaced && replaced->handle == handle ? replaced->size : 0;
        if (size <= SIZE_MAX / 2 - alignment && take_from_pool(allocator, size, credit)) {
            char *block = new_block(sizeof(struct header) + alignment + size, allocator->is_pinned,
                                    is_zeroed);
            struct header *start =
                (void *)(((uintptr_t)block + sizeof *start + alignment) & ~(alignment - 1));
            if (block) {
                start[-1] = (struct header){ block, handle, size };
                return start;
            }
            return_to_pool(allocator, size);
        }
        if (allocator->fallback == FALLBACK_NULL)
            break;
        if (allocator->fallback == FALLBACK_ABORT)
            report_fatal("an allocator has no room for %zu bytes, and its fallback is abort", size);
        handle = allocator->fallback == FALLBACK_ALLOCATOR && allocator->fallback_handle
                     ? allocator->fallback_handle
                     : DEFAULT_HANDLE;
    }
    return NULL;
}

/* The caller also passes an allocator, which the header makes needless. */
ENTRY void omp_free(void *memory)
{
    if (!memory)
        return;
    const struct header header = ((struct header *)memory)[-1];
    struct allocator *allocator = allocator_of(header.handle);
    return_to_pool(allocator, header.size);
    if (allocator->is_pinned)
        munmap(header.block, (size_t)((char *)memory - (char *)header.block) + header.size);
    else
        free(header.block);
}
ALIAS(GOMP_free, omp_free);

ENTRY void *omp_aligned_alloc(size_t alignment, size_t size, uintptr_t handle)
{
    return allocate(alignment, size, handle, false, NULL);
}

ENTRY void *omp_alloc(size_t size, uintptr_t handle)
{
    return allocate(1, size, handle, false, NULL);
}

ENTRY void *omp_aligned_calloc(size_t alignment, size_t count, size_t size, uintptr_t handle)
{
    size_t total;
    return allocate(alignment, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total,
                    handle, true, NULL);
}

ENTRY void *omp_calloc(size_t count, size_t size, uintptr_t handle)
{
    return omp_aligned_calloc(1, count, size, handle);
}

ENTRY void *omp_realloc(void *old, size_t size, uintptr_t handle)
{
    const struct header *header = old ? (struct header *)old - 1 : NULL;
    void *memory = allocate(1, size, handle || !old ? handle : header->handle, false, header);
    if (old && memory)
        memcpy(memory, old, MIN(size, header->size));
    if (memory || !size)
        omp_free(old);
    return memory;
}

ENTRY void *GOMP_alloc(size_t alignment, size_t size, uintptr_t handle)
{
    void *memory = omp_aligned_alloc(alignment, size, handle);
    return size ? need_memory(memory) : NULL;
}

ENTRY uintptr_t omp_init_allocator_(const uintptr_t *space, const int32_t *count,
                                    const struct allocator_trait *traits)
{
    return omp_init_allocator(*space, *count, traits);
}

ENTRY uintptr_t omp_init_allocator_8_(const uintptr_t *space, const int64_t *count,
                                      const struct allocator_trait *traits)
{
    return omp_init_allocator(*space, NARROW(*count), traits);
}

ENTRY void omp_destroy_allocator_(const uintptr_t *handle)
{
    omp_destroy_allocator(*handle);
}

ENTRY void omp_set_default_allocator_(const uintptr_t *handle)
{
    omp_set_default_allocator(*handle);
}

/* gfortran notes which allocatable variables have OpenMP's memory, and asks as it frees each. */
static pthread_mutex_t noted_lock = PTHREAD_MUTEX_INITIALIZER;
static void *noted;

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

ENTRY void GOMP_add_alloc(void *memory)
{
    HOLD_LOCK(&noted_lock);
    if (memory)
        need_memory(tsearch(memory, &noted, compare_addresses));
}

ENTRY bool GOMP_is_alloc(void *memory)
{
    HOLD_LOCK(&noted_lock);
    return tdelete(memory, &noted, compare_addresses);
}
