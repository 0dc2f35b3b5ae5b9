#include "databake/io/machine.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/io/file.h"

#ifdef __APPLE__
#define RUSAGE_UNIT 1
#else
#define RUSAGE_UNIT KiB
#endif

/* The number in that place of a file, or else UINT64_MAX. A group writes "max" or -1 for no limit. */
static uint64_t read_number(const char *dir, const char *name, unsigned place)
{
	AUTO_FREE char *path = string_format("%s/%s", dir, name);
	SCOPED(buffer) text = { 0 };
	struct error ignored;
	char *rest, *word;
	uint64_t value;

	if (!file_read(path, &text, KiB, &ignored))
		return UINT64_MAX;
	for (word = strtok_r(text.data, " \n", &rest); word && place; place--)
		word = strtok_r(NULL, " \n", &rest);
	return word && text_to_u64(word, &value) && value ? value : UINT64_MAX;
}

static void lower(uint64_t *limit, uint64_t to)
{
	*limit = MIN(*limit, to);
}

static uint64_t cores_of_quota(uint64_t quota, uint64_t period)
{
	return quota == UINT64_MAX || period == UINT64_MAX ? UINT64_MAX : (quota - 1) / period + 1;
}

/* A group has the files of version 1 or of version 2. */
static void apply_group(struct group_limits *limits, const char *group)
{
	lower(&limits->memory, read_number(group, "memory.max", 0));
	lower(&limits->memory, read_number(group, "memory.limit_in_bytes", 0));
	lower(&limits->cores, cores_of_quota(read_number(group, "cpu.max", 0), read_number(group, "cpu.max", 1)));
	lower(&limits->cores,
	      cores_of_quota(read_number(group, "cpu.cfs_quota_us", 0), read_number(group, "cpu.cfs_period_us", 0)));
}

/* Up to the mount itself, which in most containers is the container's own group, whatever `path` says. */
static void apply_ancestors(struct group_limits *limits, const char *mounts, const char *controllers, char *path)
{
	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		*end = '\0';

		AUTO_FREE char *group = string_format("%s/%s%s", mounts, controllers, path);

		apply_group(limits, group);
	}
}

struct group_limits machine_group_limits(const char *mounts, const char *membership)
{
	struct group_limits limits = { UINT64_MAX, UINT64_MAX };
	AUTO_FREE char *copy = string_copy(membership);

	/* Each line is NUMBER:CONTROLLERS:PATH. Version 2 names no controllers. */
	for (char *rest = copy, *line; (line = text_next_line(&rest));) {
		const char *controllers = (strsep(&line, ":"), strsep(&line, ":"));

		if (line && (!*controllers || strstr(controllers, "cpu") || strstr(controllers, "memory")))
			apply_ancestors(&limits, mounts, controllers, line);
	}
	return limits;
}

static struct group_limits known_limits;

static void read_own_limits(void)
{
	SCOPED(buffer) membership = { 0 };
	struct error ignored;

	file_read("/proc/self/cgroup", &membership, MiB, &ignored);
	known_limits = machine_group_limits("/sys/fs/cgroup", buffer_text(&membership));
}

static struct group_limits own_limits(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_own_limits);
	return known_limits;
}

unsigned machine_cores(void)
{
	long cores = sysconf(_SC_NPROCESSORS_ONLN);
	uint64_t quota = own_limits().cores;

#ifdef __linux__
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
		cores = CPU_COUNT(&allowed);
#endif
	return (unsigned)MIN((uint64_t)MAX(cores, 1), quota);
}

static uint64_t bytes_of_pages(uint64_t pages)
{
	return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t machine_memory(void)
{
	uint64_t limit = own_limits().memory;

	return MIN(bytes_of_pages(sysconf(_SC_PHYS_PAGES)), limit);
}

uint64_t machine_memory_ceiling(void)
{
	uint64_t limit = own_limits().memory;

	return MIN(bytes_of_pages(sysconf(_SC_PHYS_PAGES)) / 4 * 3, limit / 20 * 19);
}

uint64_t machine_memory_used(void)
{
	uint64_t pages = read_number("/proc/self", "statm", 1);
	struct rusage usage;

	if (pages != UINT64_MAX)
		return bytes_of_pages(pages);
	/* This is less exact: on Linux the peak includes that of the program that started ours. */
	return getrusage(RUSAGE_SELF, &usage) == 0 ? (uint64_t)usage.ru_maxrss * RUSAGE_UNIT : 0;
}
