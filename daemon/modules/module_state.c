#include "daemon/modules/module_state.h"

#include <fcntl.h>
#include <string.h>

/* An object with more writable memory than this gets no snapshot, and is assumed to have state. */
#define MAX_SNAPSHOT_SIZE (256 << 10)

/* Linux maps nothing below this. */
#define LEAST_ADDRESS 65536

/* A copy of one object's writable memory. */
struct snapshot {
    _Atomic(struct snapshot *) next;
    struct snapshot *next_to_free; /* Set once it is in no state's list. */
    uintptr_t start;
    size_t count;
    /* Set by the loading thread, to publish `words` to module_state_exists(). */
    _Atomic bool is_final;
    uintptr_t words[];
};

/*
 * Reads the memory as it is now. It goes through the kernel, because the module's own threads may
 * be writing that memory.
 */
static bool read_words(const struct snapshot *snapshot, uintptr_t *out)
{
    const size_t size = snapshot->count * sizeof *out;
    CLEANUP(closep) const int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    return out && pread(fd, out, size, (off_t)snapshot->start) == (ssize_t)size;
}

static bool add_snapshot(struct module_state *state, const struct loaded_object *object)
{
    const uintptr_t start = object->data_start / sizeof(uintptr_t) * sizeof(uintptr_t);
    const size_t count = divide_up(object->data_end - start, sizeof(uintptr_t));
    if (count > MAX_SNAPSHOT_SIZE / sizeof(uintptr_t))
        return false;
    struct snapshot *snapshot = calloc(1, sizeof *snapshot + count * sizeof(uintptr_t));
    if (!snapshot)
        return false;
    snapshot->next = state->snapshots;
    snapshot->start = start;
    snapshot->count = count;
    state->snapshots = snapshot;
    return read_words(snapshot, snapshot->words);
}

void module_state_note_loaded(struct module_state *state, const struct loaded_object *module)
{
    for (const struct loaded_object *object = module;
         object && !object->is_constructed && !state->is_assumed; object = object->older)
        if (!add_snapshot(state, object))
            state->is_assumed = true;
}

/*
 * Brings the snapshot up to date. Returns false if a constructor may have stored a pointer, or if
 * the memory cannot be read.
 */
static bool update(struct snapshot *snapshot)
{
    CLEANUP(freep) uintptr_t *now = calloc(snapshot->count + 1, sizeof *now);
    if (!read_words(snapshot, now))
        return false;
    for (size_t i = 0; i < snapshot->count; i++) {
        if (now[i] != snapshot->words[i] && now[i] >= LEAST_ADDRESS &&
            now[i] % sizeof(uintptr_t) == 0)
            return false;
        snapshot->words[i] = now[i];
    }
    return true;
}

void module_state_note_constructed(struct module_state *state)
{
    for (struct snapshot *snapshot = state->snapshots; snapshot && !snapshot->is_final;
         snapshot = snapshot->next) {
        if (!update(snapshot))
            state->is_assumed = true;
        snapshot->is_final = true;
    }
}

static bool has_changed(const struct snapshot *snapshot)
{
    CLEANUP(freep) uintptr_t *now = calloc(snapshot->count + 1, sizeof *now);
    return !read_words(snapshot, now) ||
           memcmp(now, snapshot->words, snapshot->count * sizeof *now) != 0;
}

bool module_state_exists(struct module_state *state)
{
    for (const struct snapshot *snapshot = state->snapshots; snapshot && !state->is_assumed;
         snapshot = snapshot->next)
        if (snapshot->is_final && has_changed(snapshot))
            return true;
    return state->is_assumed;
}

void module_state_forget(struct module_state *state, const struct loaded_object *removed,
                         struct module_state *forgotten)
{
    _Atomic(struct snapshot *) *place = &state->snapshots;
    for (struct snapshot *snapshot; (snapshot = *place);) {
        if (!loader_removed_contain(removed, snapshot->start)) {
            place = &snapshot->next;
            continue;
        }
        *place = snapshot->next;
        snapshot->next_to_free = forgotten->to_free;
        forgotten->to_free = snapshot;
    }
}

void module_state_deinit(struct module_state *state)
{
    for (struct snapshot *snapshot; (snapshot = state->to_free); free(snapshot))
        state->to_free = snapshot->next_to_free;
    for (struct snapshot *snapshot = atomic_exchange(&state->snapshots, NULL), *next; snapshot;
         snapshot = next) {
        next = snapshot->next;
        free(snapshot);
    }
}
