/*
 * How much of the machine this process may use. A pod or a Slurm job sees all of its node, but gets only what its
 * control groups allow, which is read once. Nothing here fails, and any thread may call.
 */
#pragma once

#include <stdint.h>

unsigned machine_cores(void);
uint64_t machine_memory(void);
/* What the process should not outgrow: three quarters of the machine, or nearly all that its groups allow. */
uint64_t machine_memory_ceiling(void);
/* What it holds now. Cheap enough to ask every few hundred allocations. */
uint64_t machine_memory_used(void);

/* UINT64_MAX where there is none. */
struct group_limits {
	uint64_t cores, memory;
};
/* The tightest limits on the groups that `membership`, the text of /proc/self/cgroup, names under `mounts`. */
struct group_limits machine_group_limits(const char *mounts, const char *membership);
