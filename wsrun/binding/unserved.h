/*
 * The entries of libgomp that this runtime does not provide: OpenACC, offloading with its plugins
 * and its interop, and the locks of OpenMP 2.5. They are defined only so that the dynamic loader
 * accepts an object that imports them. binding.c then points that object at the real libgomp.
 */
#pragma once

/* Each of those entries is this function, which ends the process. */
_Noreturn void unserved_entry(void);
