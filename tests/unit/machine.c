#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "databake/base/ordered_queue.h"
#include "databake/io/file.h"
#include "databake/io/machine.h"

static int make_mounts(void **state)
{
	*state = string_copy("/tmp/databake-groups-XXXXXX");
	return !mkdtemp(*state);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

static int remove_mounts(void **state)
{
	AUTO_FREE char *mounts = *state;

	return nftw(mounts, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *mounts, const char *name, const char *text)
{
	AUTO_FREE char *path = string_format("%s/%s", mounts, name), *copy = string_copy(path);
	struct error err;

	assert_true(file_make_dirs(dirname(copy), 0700, &err) && file_replace(path, text, strlen(text), 0600, &err));
}

static void assert_limits(const char *mounts, const char *membership, uint64_t cores, uint64_t memory)
{
	struct group_limits limits = machine_group_limits(mounts, membership);

	assert_int_equal(limits.cores, cores);
	assert_int_equal(limits.memory, memory);
}

static void the_tightest_group_above_a_slurm_step_counts(void **state)
{
	put(*state, "slurm/job_7/memory.max", "1073741824\n");
	put(*state, "slurm/job_7/cpu.max", "max 100000\n");
	put(*state, "slurm/job_7/step_0/memory.max", "max\n");
	put(*state, "slurm/job_7/step_0/cpu.max", "250000 100000\n");
	put(*state, "slurm/memory.max", "8589934592\n");
	put(*state, "slurm/job_8/memory.max", "4096\n");
	assert_limits(*state, "0::/slurm/job_7/step_0\n", 3, 1024 * MiB);
	assert_limits(*state, "0::/other\n", UINT64_MAX, UINT64_MAX);
}

static void a_container_has_its_own_group_mounted(void **state)
{
	put(*state, "memory.max", "536870912\n");
	put(*state, "cpu.max", "10000 100000\n");
	assert_limits(*state, "0::/\n", 1, 512 * MiB);
}

static void version_1_has_a_mount_for_each_controller(void **state)
{
	const char *membership = "5:pids:/docker/a\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n";

	put(*state, "memory/memory.limit_in_bytes", "268435456\n");
	put(*state, "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
	put(*state, "cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
	assert_limits(*state, membership, UINT64_MAX, 256 * MiB);
	put(*state, "cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
	assert_limits(*state, membership, 2, 256 * MiB);
}

static void the_memory_in_use_follows_what_is_touched(void **state)
{
	uint64_t before = machine_memory_used();
	AUTO_FREE char *block = memory_zeroed(64, MiB);

	(void)state;
	for (size_t i = 0; i < 64 * MiB; i += KiB)
		((volatile char *)block)[i] = 1;
	assert_in_range(machine_memory_used(), before + 60 * MiB, machine_memory_ceiling());
}

static void square(void *context, void *item)
{
	(void)context;
	*(int *)item *= *(int *)item;
}

static bool add_up(void *sum, void *item, struct error *err)
{
	(void)err;
	*(int *)sum += *(int *)item;
	return true;
}

static void keep(void *context, void *item)
{
	(void)context;
	(void)item;
}

static void a_ordered_queue_works_where_no_thread_can_start(void **state)
{
	static const struct ordered_queue_ops ops = { square, add_up, keep };
	int items[] = { 2, 3, 4 }, sum = 0;
	AUTO(worker_pool) *workers = worker_pool_start(2);
	AUTO(ordered_queue) *queue = ordered_queue_open(workers, MiB, &ops, &sum);
	pthread_attr_t impossible;
	struct error err;

	(void)state;
	pthread_attr_init(&impossible);
	assert_int_equal(pthread_attr_setstacksize(&impossible, SIZE_MAX / 4 + 1), 0);
	assert_int_equal(pthread_setattr_default_np(&impossible), 0);
	for (size_t i = 0; i < COUNT_OF(items); i++)
		assert_true(ordered_queue_submit(queue, &items[i], 1, true, &err));
	assert_true(ordered_queue_drain(queue, &err));
	assert_int_equal(sum, 29);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_tightest_group_above_a_slurm_step_counts, make_mounts,
						remove_mounts),
		cmocka_unit_test_setup_teardown(a_container_has_its_own_group_mounted, make_mounts, remove_mounts),
		cmocka_unit_test_setup_teardown(version_1_has_a_mount_for_each_controller, make_mounts, remove_mounts),
		cmocka_unit_test(the_memory_in_use_follows_what_is_touched),
		cmocka_unit_test(a_ordered_queue_works_where_no_thread_can_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
