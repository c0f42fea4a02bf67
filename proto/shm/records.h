/*
 * The format of a batch's items, and of its output. Each record is a 64-bit size in the machine's
 * byte order, then that many bytes, then padding to a multiple of 8.
 */
#pragma once

#include <string.h>
#include <ws/module.h>

#define RECORD_MAX_SIZE (UINT32_C(1) << 30)

/* A buffer of records. `used` is how many of its bytes have been read, or written. */
struct records {
    uint8_t *data;
    size_t size, used;
};

/* Returns how many bytes a record takes. `size` must be at most RECORD_MAX_SIZE. */
static inline size_t record_space(size_t size)
{
    return sizeof(uint64_t) + (size + 7) / 8 * 8;
}

/* Appends a record. Returns false if there is no room. */
static inline bool records_write(struct records *records, const void *data, size_t size)
{
    if (record_space(size) > records->size - records->used)
        return false;
    uint8_t *record = records->data + records->used;
    memset(record + record_space(size) - 8, 0, 8);
    memcpy(record, &(uint64_t){ size }, sizeof(uint64_t));
    /* The copy is a memmove(), since a client may make the output overlap the items. */
    if (size)
        memmove(record + sizeof(uint64_t), data, size);
    records->used += record_space(size);
    return true;
}

/*
 * Reads the next record. Returns false at the end, or at a size that does not fit, since another
 * process may be changing the records.
 */
static inline bool records_read(struct records *records, ws_range *item)
{
    if (records->size - records->used < sizeof(uint64_t))
        return false;
    uint8_t *record = records->data + records->used;
    const uint64_t size = *(const volatile uint64_t *)(const void *)record;
    if (size > RECORD_MAX_SIZE || record_space(size) > records->size - records->used)
        return false;
    *item = (ws_range){ .data = record + sizeof(uint64_t), .size = size };
    records->used += record_space(size);
    return true;
}
