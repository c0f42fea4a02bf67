/* SPDX-License-Identifier: MIT */
/*
 * What a wsd module is written against. A module is a shared object that lists its callbacks with
 * WS_MODULE and links nothing of wsd's:
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags wsclient) scale.c -o scale.so
 *
 * A callback runs in the daemon as well as in the program that submitted it, on many threads at
 * once. It may rely on its arguments and its ranges, and on nothing else of that program's: not
 * its pointers, its globals, its files or its working directory.
 *
 * Structs only ever grow at the end, and zero is every field's default. C++ wants designated
 * initializers in the order declared here.
 */
#ifndef WS_MODULE_H
#define WS_MODULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WS_DEFAULT_  = {}
#define WS_EXTERN_C_ extern "C"
#else
#define WS_DEFAULT_
#define WS_EXTERN_C_ extern
#endif

/* A daemon loads modules of this ABI and of every earlier one. */
#define WS_MODULE_ABI 1

/* The most ranges that one job may bring. */
#define WS_MAX_RANGES 16

/* As an entry's args_size or range_count: the job may bring any amount. */
#define WS_ANY UINT64_MAX

/* A stretch of memory that a job works on. */
typedef struct ws_range {
    void *data WS_DEFAULT_;
    size_t size WS_DEFAULT_;    /* In bytes. */
    uint32_t flags WS_DEFAULT_; /* Must be 0. */
} ws_range;

/* What a callback is called for. Read it through the functions below. */
typedef struct ws_task {
    uint64_t struct_size;
    const void *args;
    uint64_t args_size;
    const ws_range *ranges;
    uint64_t range_count;
} ws_task;

/* What a callback asks of one of its ranges. Checked once per job, before anything runs. */
typedef struct ws_range_spec {
    /* If not 0, the range holds an item of this size for every index of the loop, from 0 up. */
    uint64_t item_size WS_DEFAULT_;
    /* If not 0, the range starts at a multiple of this: a power of two, up to 4096. */
    uint32_t align WS_DEFAULT_;
    /* If not 0, the callback does not write to the range, which may then be a mapped file. */
    uint32_t readonly WS_DEFAULT_;
} ws_range_spec;

/* One callback of a module. */
typedef struct ws_entry {
    /* What ws_resolve() asks for: up to 127 bytes, unique in the module. */
    const char *name WS_DEFAULT_;
    /*
     * Runs the indices [begin, end), which is never empty. Returns 0, or a positive value that
     * ends the job and becomes its result.
     */
    int (*loop)(ws_task *task, int64_t begin, int64_t end) WS_DEFAULT_;
    /* A job must bring exactly this many bytes of arguments, and this many ranges; or WS_ANY. */
    uint64_t args_size WS_DEFAULT_;
    uint64_t range_count WS_DEFAULT_;
    ws_range_spec ranges[WS_MAX_RANGES] WS_DEFAULT_;
} ws_entry;

/* The one symbol that a module exports, as `ws_module`. */
typedef struct ws_module_info {
    uint32_t struct_size;
    uint32_t abi;
    uint32_t entry_size; /* The stride of `entries`. */
    uint32_t entry_count;
    const ws_entry *entries;
} ws_module_info;

/* Lists a module's callbacks, once, at file scope: WS_MODULE({ .name = "a", ... }, { ... }); */
#define WS_MODULE(...)                                                                             \
    static const ws_entry ws_entries_[] = { __VA_ARGS__ };                                         \
    WS_EXTERN_C_ __attribute__((visibility("default"))) const ws_module_info ws_module;            \
    const ws_module_info ws_module = { sizeof(ws_module_info), WS_MODULE_ABI, sizeof(ws_entry),    \
                                       sizeof ws_entries_ / sizeof ws_entries_[0], ws_entries_ }

/* A copy of the job's arguments, aligned to 16 bytes and shared by its callbacks. */
static inline const void *ws_args(const ws_task *task)
{
    return task->args;
}

static inline size_t ws_args_size(const ws_task *task)
{
    return (size_t)task->args_size;
}

static inline size_t ws_task_range_count(const ws_task *task)
{
    return (size_t)task->range_count;
}

/* The job's range at `index`, where this process has it mapped; an empty range past the last. */
static inline ws_range ws_task_range(const ws_task *task, size_t index)
{
#ifndef __clang_analyzer__ /* Which cannot know that .range_count has been checked. */
    const ws_range none = { NULL, 0, 0 };
    if (index >= task->range_count)
        return none;
#endif
    return task->ranges[index];
}

#endif
