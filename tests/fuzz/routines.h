/* The callbacks that fuzzed jobs can name. Each is brief, and checks what it is given. */
#pragma once

#include "daemon/accounts/account.h"

/* Their ids are 1: a loop, 2: a reducing loop, 3: a task, 4: an each, 5: a reducing each. */
void routines_add(struct account *account);
