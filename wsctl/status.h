/* A daemon's status on standard output, for people and for programs. */
#pragma once

#include "proto/wire.h"

void status_print_tables(const Wsd__Status *status);

/* docs/commands.md lists the fields. They are only ever added to. */
int status_print_json(const Wsd__Status *status);
