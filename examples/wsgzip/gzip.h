/* Writes a file as one gzip member (RFC 1952), with the pool deflating ahead of the writing. */
#pragma once

#include <stdio.h>
#include <time.h>
#include <ws/client.h>

struct gzip {
    ws_client *client;
    ws_callback_id deflate;
    int level;
};

/* Both return NULL, or why they failed. */
const char *gzip_connect(struct gzip *gzip);
const char *gzip_write(const struct gzip *gzip, int input, time_t modified, FILE *output);
