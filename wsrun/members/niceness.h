/*
 * The pool can hold a program back only inside a region. So a program of batch priority also lowers
 * its priority with the kernel, and then its serial code and its long chunks give way too.
 */
#pragma once

/* Does that for every thread, if WSD_PRIORITY is batch. A daemon that it starts would inherit it.
 */
void niceness_apply(void);
