/*
 * The `target` and `teams` constructs, and the routines for devices. The host is the only device. A
 * program that has code for another one is left to its own runtime. See wsrun/binding.
 */
#include "wsrun/openmp/region.h"
#include "wsrun/openmp/tasks/task.h"
#include "wsrun/openmp/teams/entry.h"

#define TARGET_NOWAIT 1

/* The low byte of a mapped variable's kind. The high byte is the logarithm of its alignment. */
#define MAP_FIRSTPRIVATE 0x0c
#define MAP_ATTACH       0x50

/* The parts of a word in a target region's list of arguments. */
enum {
    ARGUMENT_DEVICE_MASK = 0x7f,
    ARGUMENT_VALUE_FOLLOWS = 0x80,
    ARGUMENT_ID_MASK = 0xff00,
    ARGUMENT_THREAD_LIMIT = 0x200,
    ARGUMENT_VALUE_SHIFT = 16,
};

/* A target region that is waiting to run. The private copies of its variables follow it. */
struct target_region {
    void (*body)(void *addresses);
    uint32_t thread_limit;
    void *addresses[];
};

static bool is_host(int device)
{
    return device == 0 || device == -1;
}

static uint32_t read_thread_limit(void *const *arguments)
{
    intptr_t limit = 0;
    while (arguments && *arguments) {
        const intptr_t word = (intptr_t)*arguments++;
        const intptr_t value =
            word & ARGUMENT_VALUE_FOLLOWS ? (intptr_t)*arguments++ : word >> ARGUMENT_VALUE_SHIFT;
        if ((word & (ARGUMENT_ID_MASK | ARGUMENT_DEVICE_MASK)) == ARGUMENT_THREAD_LIMIT)
            limit = value;
    }
    return (uint32_t)MAX(MIN(limit, INT_MAX), 0);
}

static size_t alignment_of(uint16_t kind)
{
    return (size_t)1 << (kind >> 8);
}

static struct target_region *target_region_new(size_t count, void **addresses, const size_t *sizes,
                                               const uint16_t *kinds)
{
    size_t size = sizeof(struct target_region) + count * sizeof *addresses;
    for (size_t i = 0; i < count; i++)
        if ((uint8_t)kinds[i] == MAP_FIRSTPRIVATE)
            size += sizes[i] + alignment_of(kinds[i]);
    struct target_region *region = need_memory(malloc(size));
    uintptr_t room = (uintptr_t)&region->addresses[count];
    for (size_t i = 0; i < count; i++) {
        region->addresses[i] = addresses[i];
        if ((uint8_t)kinds[i] != MAP_FIRSTPRIVATE || !addresses[i])
            continue;
        room = (room + alignment_of(kinds[i]) - 1) & ~(alignment_of(kinds[i]) - 1);
        region->addresses[i] = memcpy((void *)room, addresses[i], sizes[i]);
        room += sizes[i];
        /* For a Fortran array, the next entry says where in its descriptor the copy belongs. */
        const size_t owner =
            i + 1 < count && (uint8_t)kinds[i + 1] == MAP_ATTACH
                ? ((uintptr_t)addresses[i + 1] - (uintptr_t)addresses) / sizeof(void *)
                : i;
        if (owner < i && region->addresses[owner])
            *(void **)((char *)region->addresses[owner] + sizes[i + 1]) = region->addresses[i];
    }
    return region;
}

static void run_target_region(void *data)
{
    struct target_region *region = *(struct target_region **)data;
    struct controls controls = settings_get()->controls;
    if (region->thread_limit)
        controls.thread_limit = region->thread_limit;
    region_start_initial(&controls);
    region->body(region->addresses);
    region_end();
    free(region);
}

ENTRY void GOMP_target_ext(int device, void (*body)(void *), size_t count, void **addresses,
                           const size_t *sizes, const uint16_t *kinds, unsigned flags,
                           void **depend, void **arguments)
{
    (void)device;
    /* The private copies of a region that is not deferred must see what its predecessors wrote. */
    if (!(flags & TARGET_NOWAIT))
        task_await_dependences(depend);
    struct target_region *region = target_region_new(count, addresses, sizes, kinds);
    region->body = body;
    region->thread_limit = read_thread_limit(arguments);
    if (flags & TARGET_NOWAIT)
        task_create(&(const struct task_request){ .body = run_target_region,
                                                  .data = &region,
                                                  .size = sizeof(void *),
                                                  .alignment = alignof(void *),
                                                  .depend = depend,
                                                  .may_defer = true,
                                                  .must_run = true });
    else
        run_target_region(&region);
}

ENTRY void GOMP_target(int device, void (*body)(void *), const void *unused, size_t count,
                       void **addresses)
{
    (void)device, (void)unused, (void)count;
    region_start_initial(&settings_get()->controls);
    body(addresses);
    region_end();
}

/* The host's data is where it has to be, so of these two only the dependences matter. */
ENTRY void GOMP_target_update_ext(int device, size_t count, void **addresses, const size_t *sizes,
                                  const uint16_t *kinds, unsigned flags, void **depend)
{
    (void)device, (void)count, (void)addresses, (void)sizes, (void)kinds;
    if (depend)
        task_create(
            &(const struct task_request){ .depend = depend, .may_defer = flags & TARGET_NOWAIT });
}
ALIAS(GOMP_target_enter_exit_data, GOMP_target_update_ext);

ENTRY void GOMP_target_end_data(void)
{
}
ALIAS(GOMP_target_data, GOMP_target_end_data);
ALIAS(GOMP_target_data_ext, GOMP_target_end_data);
ALIAS(GOMP_target_update, GOMP_target_end_data);

ENTRY void *GOMP_target_map_indirect_ptr(void *pointer)
{
    return pointer;
}

static void limit_threads(struct controls *controls, unsigned limit)
{
    if (limit)
        controls->thread_limit = MIN(limit, INT_MAX);
}

/* The teams of a league run one after another. Each has the whole pool for its own regions. */
ENTRY void GOMP_teams_reg(void (*body)(void *), void *data, unsigned count, unsigned limit)
{
    const struct omp_settings *settings = settings_get();
    struct controls controls = task_current()->controls;
    limit_threads(&controls, limit ? limit : (unsigned)atomic_load(&settings->teams_thread_limit));
    const int size = count ? (int)count : MAX(atomic_load(&settings->num_teams), 1);
    for (int number = 0; number < size; number++) {
        struct team *team = region_start_initial(&controls);
        team->league_number = number;
        team->league_size = size;
        body(data);
        region_end();
    }
}

/* Inside a target region, the compiler's code runs one team for each time that this returns true.
 */
ENTRY bool GOMP_teams4(unsigned least, unsigned most, unsigned limit, bool is_first)
{
    (void)most;
    struct omp_task *task = task_current();
    struct team *team = task->self->team;
    if (!is_first)
        return ++team->league_number < team->league_size;
    limit_threads(&task->controls, limit);
    team->league_number = 0;
    team->league_size = (int)MAX(least, 1);
    return true;
}

ENTRY void GOMP_teams(unsigned count, unsigned limit)
{
    (void)count;
    limit_threads(&task_current()->controls, limit);
}

QUERY(int, omp_get_num_devices, 0);
QUERY(int, omp_get_initial_device, 0);
QUERY(int, omp_get_device_num, 0);
QUERY(int, omp_is_initial_device, 1);

ENTRY void *omp_target_alloc(size_t size, int device)
{
    return is_host(device) ? malloc(size) : NULL;
}

ENTRY void omp_target_free(void *memory, int device)
{
    if (is_host(device))
        free(memory);
}

ENTRY int omp_target_is_present(const void *memory, int device)
{
    return !memory || is_host(device);
}

ENTRY int omp_target_is_accessible(const void *memory, size_t size, int device)
{
    (void)memory, (void)size;
    return is_host(device);
}

ENTRY void *omp_get_mapped_ptr(void *memory, int device)
{
    return is_host(device) ? memory : NULL;
}

/* Only a device other than the host can have memory to associate. */
ENTRY int omp_target_associate_ptr(void)
{
    return EINVAL;
}
ALIAS(omp_target_disassociate_ptr, omp_target_associate_ptr);

ENTRY int omp_target_memcpy(char *to, const char *from, size_t size, size_t to_offset,
                            size_t from_offset, int to_device, int from_device)
{
    if (!is_host(to_device) || !is_host(from_device) || (size && !(to && from)))
        return EINVAL;
    if (size)
        memmove(to + to_offset, from + from_offset, size);
    return 0;
}

ENTRY void *omp_target_memset(void *memory, int value, size_t size, int device)
{
    return is_host(device) && size ? memset(memory, value, size) : memory;
}

/* Returns the bytes between two elements of an array's first dimension, or 0 if that overflows. */
static size_t stride_of(size_t element_size, int rank, const size_t *extents)
{
    for (int i = 1; i < rank; i++)
        if (__builtin_mul_overflow(element_size, extents[i], &element_size))
            return 0;
    return element_size;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the arrays have dimensions. */
ENTRY int omp_target_memcpy_rect(char *to, const char *from, size_t element_size, int rank,
                                 const size_t *volume, const size_t *to_offsets,
                                 const size_t *from_offsets, const size_t *to_extents,
                                 const size_t *from_extents, int to_device, int from_device)
{
    if (!to && !from)
        return INT_MAX; /* The caller asks how many dimensions there may be. */
    const size_t to_stride = stride_of(element_size, rank, to_extents);
    const size_t from_stride = stride_of(element_size, rank, from_extents);
    if (!is_host(to_device) || !is_host(from_device) || rank < 1 || !to_stride || !from_stride)
        return EINVAL;
    if (rank == 1)
        return omp_target_memcpy(to, from, *volume * element_size, *to_offsets * element_size,
                                 *from_offsets * element_size, 0, 0);
    int r = 0;
    for (size_t i = 0; i < *volume && r == 0; i++)
        r = omp_target_memcpy_rect(to + (*to_offsets + i) * to_stride,
                                   from + (*from_offsets + i) * from_stride, element_size, rank - 1,
                                   volume + 1, to_offsets + 1, from_offsets + 1, to_extents + 1,
                                   from_extents + 1, 0, 0);
    return r;
}

/* An asynchronous routine may finish before it returns, once its dependences allow it to start. */
static void await_objects(int count, void *(*objects)[2])
{
    if (count <= 0)
        return;
    CLEANUP(freep) void **depend = need_memory(calloc((size_t)count + 5, sizeof *depend));
    depend[1] = (void *)(uintptr_t)count;
    for (int i = 0; i < count; i++)
        depend[5 + i] = objects[i];
    task_await_dependences(depend);
}

ENTRY int omp_target_memcpy_async(char *to, const char *from, size_t size, size_t to_offset,
                                  size_t from_offset, int to_device, int from_device, int count,
                                  void *objects)
{
    await_objects(count, objects);
    return omp_target_memcpy(to, from, size, to_offset, from_offset, to_device, from_device);
}

ENTRY int omp_target_memcpy_rect_async(char *to, const char *from, size_t element_size, int rank,
                                       const size_t *volume, const size_t *to_offsets,
                                       const size_t *from_offsets, const size_t *to_extents,
                                       const size_t *from_extents, int to_device, int from_device,
                                       int count, void *objects)
{
    await_objects(count, objects);
    return omp_target_memcpy_rect(to, from, element_size, rank, volume, to_offsets, from_offsets,
                                  to_extents, from_extents, to_device, from_device);
}

ENTRY void *omp_target_memset_async(void *memory, int value, size_t size, int device, int count,
                                    void *objects)
{
    await_objects(count, objects);
    return omp_target_memset(memory, value, size, device);
}
