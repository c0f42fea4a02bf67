/*
 * Steering the kernel's choice when memory runs out. The daemon maps every client's buffers, so it
 * would look like the largest process, though killing it would free none of them. A client whose
 * jobs fill its buffers would look small. So the daemon lowers its score, and a client raises its
 * own.
 */
#pragma once

#define OOM_MOST_ADJUSTMENT 1000

/*
 * These two read and write this process's oom_score_adj. Only a privileged process can lower it at
 * will.
 */
int oom_adjustment(void);
void oom_adjust(int adjustment);
