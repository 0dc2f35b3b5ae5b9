/* Ending all that a command has started. One thread at a time. */
#pragma once

#include <sys/types.h>

#include "databake/base/memory.h"

struct processes {
	pid_t *items;
	size_t count, capacity;
};
void processes_release(struct processes *processes);

/* From now on, an orphan among this process's descendants becomes its child. */
void descendants_adopt(void);
/* Adds the children of the calling thread. */
void descendants_list_children(struct processes *children);
/*
 * Ends and reaps all descendants but those of `spared`. They get SIGTERM and `grace` seconds, unless that is 0, and
 * then SIGKILL. It gives up after a moment on those that wait in the kernel.
 */
void descendants_end(const struct processes *spared, double grace);
