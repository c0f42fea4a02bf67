/* What the commands share in writing for people and for programs. */
#pragma once

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "common/base/text.h"
#include "common/base/util.h"
#include "proto/wire/wire.h"

#define TEXT_SIZE 1024

/* These last until the end of the enclosing block. */
#define PRINTABLE(field)       text_printable((char[TEXT_SIZE]){ 0 }, TEXT_SIZE, wire_string(field))
#define JOB_ID(client, number) format_job((char[48]){ 0 }, (client), (number))

const char *format_job(char out[static 48], uint64_t client, uint64_t number);

static inline double seconds(uint64_t ns)
{
    return (double)ns / (double)SECOND;
}

/* A client can report any number as its own, and jansson's integers are signed. */
static inline json_int_t number(uint64_t value)
{
    return (json_int_t)MIN(value, INT64_MAX);
}

/* Takes `item`. If that fails, or it is NULL, *root is freed and becomes NULL. */
void append_json(json_t **root, const char *array, json_t *item);

/* Takes `root`, which is NULL for lack of memory, and prints it to the end of a line. */
int print_json(json_t *root, size_t flags, struct error *error);

/* Fails if anything written to standard output was lost. */
int finish_output(struct error *error);
