/* Writes a file or a pipe as one gzip member (RFC 1952), with the pool deflating its blocks. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>
#include <ws/client.h>

struct gzip {
    ws_client *client;
    ws_callback_id deflate;
    int level;
    bool shows_progress; /* On standard error. */
};

/* Both return NULL, or why they failed. */
const char *gzip_connect(struct gzip *gzip);
const char *gzip_write(const struct gzip *gzip, int input, const struct stat *status, FILE *output);
