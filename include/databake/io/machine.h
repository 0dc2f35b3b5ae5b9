/*
 * These functions tell how many cores and how much memory this process may use. A pod or a Slurm job sees its whole
 * node, but gets only what its cgroups allow. Those limits are read once. Nothing here can fail. Any thread may call.
 */
#pragma once

#include <stdint.h>

unsigned machine_cores(void);
uint64_t machine_memory(void);
/*
 * The memory that the process should stay within: three quarters of the machine's, or nearly all that its cgroups
 * allow.
 */
uint64_t machine_memory_ceiling(void);
/* Its resident memory now. That is cheap enough to ask every few hundred allocations. */
uint64_t machine_memory_used(void);

/* A field is UINT64_MAX where there is no limit. */
struct group_limits {
	uint64_t cores, memory;
};
/* The tightest limits on the groups that `membership`, the text of /proc/self/cgroup, names under `mounts`. */
struct group_limits machine_group_limits(const char *mounts, const char *membership);
