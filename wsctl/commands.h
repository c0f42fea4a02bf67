/* wsctl's commands. docs/commands.md lists their JSON fields, which are only ever added to. */
#pragma once

#include "proto/wire/dial.h"

struct options {
    const char *socket_path, *output_path;
    bool json;
    uint64_t interval_ns, duration_ns, count, pid;
    Wsd__SetControls controls; /* For set, pause and resume. */
    unsigned subject_count;    /* How often --pid, --client and --user were given. */
    char **words;              /* The arguments after the command, ending with NULL. */
};

typedef int command(struct dial *dial, const struct options *options, struct error *error);

command command_status, command_top, command_jobs, command_cancel, command_modules, command_trace,
    command_reload, command_set, command_pause, command_resume, command_metrics;

/* Parses a job's id, CLIENT.NUMBER, as `wsctl jobs` prints it. Returns whether it is valid. */
bool parse_job(const char *word, uint64_t *client, uint64_t *number);
