/* Helpers that the commands share for printing tables and JSON. */
#pragma once

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "common/base/text.h"
#include "common/base/util.h"
#include "proto/wire/wire.h"

#define TEXT_SIZE 1024

/* The strings that these two macros give last until the end of the enclosing block. */
#define PRINTABLE(field)       text_printable((char[TEXT_SIZE]){ 0 }, TEXT_SIZE, wire_string(field))
#define JOB_ID(client, number) format_job((char[48]){ 0 }, (client), (number))

const char *format_job(char out[static 48], uint64_t client, uint64_t number);

/* These two are like those above. The first gives a number, or "-" for 0. */
#define LIMIT_TEXT(limit) format_limit((char[16]){ 0 }, (limit))
#define USER_NAME(uid)    format_user((char[TEXT_SIZE]){ 0 }, (uid))

const char *format_limit(char out[static 16], uint32_t limit);

/* Writes the user's name, made printable; or its number, if it has no account. */
const char *format_user(char out[static TEXT_SIZE], uint32_t uid);

static inline const char *priority_name(int64_t priority)
{
    return priority < 0 ? "batch" : priority > 0 ? "urgent" : "normal";
}

static inline json_t *limit_json(uint32_t limit)
{
    return limit ? json_integer(limit) : json_null();
}

static inline double seconds(uint64_t ns)
{
    return (double)ns / (double)SECOND;
}

/*
 * Clamps a value to jansson's signed integers. A client can report any value for its own counters.
 */
static inline json_int_t number(uint64_t value)
{
    return (json_int_t)MIN(value, INT64_MAX);
}

/*
 * Appends `item` to the named array in *root, and takes ownership of it. If that fails, or `item`
 * is NULL, *root is freed and set to NULL.
 */
void append_json(json_t **root, const char *array, json_t *item);

/* Prints `root` and a newline, and releases `root`. A NULL root is reported as a lack of memory. */
int print_json(json_t *root, size_t flags, struct error *error);

/* Flushes standard output, and fails if anything that was written to it was lost. */
int finish_output(struct error *error);
