/* The symlink resolver against the kernel's openat2(), on seeded trees. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/openat2.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

#include "../lib/seeded.h"
#include "databake/base/buffer.h"
#include "databake/tree/path.h"
#include "databake/tree/resolve.h"

struct disk_tree {
	char *top;
	int fd;
	struct strings directories;
};

static struct disk_tree disk_tree_new(void)
{
	AUTO_FREE char *name = path_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "resolve-XXXXXX");
	struct disk_tree tree = { 0 };

	assert_non_null(mkdtemp(name));
	tree.top = memory_checked(realpath(name, NULL));
	tree.fd = open(tree.top, O_PATH);
	strings_add(&tree.directories, "");
	return tree;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static void disk_tree_release(struct disk_tree *tree)
{
	close(tree->fd);
	nftw(tree->top, remove_one, 8, FTW_DEPTH | FTW_PHYS);
	free(tree->top);
	strings_release(&tree->directories);
}

static int kernel_open(const struct disk_tree *tree, const char *path, int flags, uint64_t rules)
{
	struct open_how how = { .flags = (uint64_t)(O_PATH | flags), .resolve = rules };
	long fd;

	/* A rename or mount anywhere on the machine makes the kernel give up on "..". */
	do
		fd = syscall(SYS_openat2, tree->fd, *path ? path : ".", &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN);
	return (int)fd;
}

/* The inode that the path leads to, or the negated errno. */
static int64_t kernel_finds(const struct disk_tree *tree, const char *path, int flags, uint64_t rules)
{
	int fd = kernel_open(tree, path, flags, rules);
	struct stat status;

	if (fd < 0)
		return -errno;
	assert_int_equal(fstat(fd, &status), 0);
	close(fd);
	return (int64_t)status.st_ino;
}

static bool look_up(void *context, const char *path, const char *rest, struct path_info *info, struct error *err)
{
	const struct disk_tree *tree = context;
	char target[PATH_LENGTH_LIMIT + 1] = "";
	struct stat status;

	(void)rest;
	if (fstatat(tree->fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0) {
		assert_int_equal(errno, ENOENT);
		return error_errno(err, "%s", path);
	}
	info->is_directory = S_ISDIR(status.st_mode);
	if (readlinkat(tree->fd, path, target, PATH_LENGTH_LIMIT) > 0)
		info->target = string_copy(target);
	return true;
}

/* As kernel_finds(). The kernel refuses the resolver's answer if a symlink is left in it. */
static int64_t resolver_finds(const struct resolver *resolver, const char *directory, const char *path)
{
	struct error err;
	AUTO_FREE char *resolved = resolve_path(resolver, directory, path, &err);
	AUTO_FREE char *cleaned = string_copy(resolved);

	if (!resolved)
		return -err.errnum;
	assert_true(path_clean(cleaned, &err));
	assert_string_equal(cleaned, resolved);
	return kernel_finds(resolver->context, resolved, resolver->no_follow ? O_NOFOLLOW : 0, RESOLVE_NO_SYMLINKS);
}

static char *random_path(uint64_t *seed, const char *start)
{
	static const char *const parts[] = { "a", "b", "c", "a", "b", "c", "..a", "..", "..", ".", "" };
	struct buffer path = { 0 };

	buffer_format(&path, "%s%s", start, parts[seeded_below(seed, COUNT_OF(parts) - 1)]);
	for (uint64_t more = seeded_below(seed, 4); more; more--)
		buffer_format(&path, "/%s", parts[seeded_below(seed, COUNT_OF(parts))]);
	return buffer_take(&path);
}

static void fill(struct disk_tree *tree, uint64_t *seed)
{
	static const char *const names[] = { "a", "b", "c", "..a" };
	AUTO_FREE char *top = string_format("%s/", tree->top), *beside = string_format("%sa/", tree->top);
	const char *starts[] = { "", "", "", "", "", "/", top, beside };

	for (size_t i = 0; i < tree->directories.count; i++) {
		for (size_t name = 0; name < COUNT_OF(names); name++) {
			AUTO_FREE char *path = path_join(tree->directories.items[i], names[name]);
			AUTO_FREE char *target = random_path(seed, starts[seeded_below(seed, COUNT_OF(starts))]);
			uint64_t kind = seeded_below(seed, 10);

			if (kind < 4 && tree->directories.count < 6) {
				assert_int_equal(mkdirat(tree->fd, path, 0700), 0);
				strings_add(&tree->directories, path);
			} else if (kind < 8) {
				assert_int_equal(symlinkat(target, tree->fd, path), 0);
			} else if (kind < 9) {
				assert_int_equal(mknodat(tree->fd, path, S_IFREG | 0600, 0), 0);
			}
		}
	}
}

static void compare(struct disk_tree *tree, uint64_t *seed, unsigned outcomes[static ELOOP + 1])
{
	const char *directory = tree->directories.items[seeded_below(seed, tree->directories.count)];
	AUTO_FREE char *path = random_path(seed, ""), *whole = path_join(directory, path);
	struct resolver resolver = { look_up, tree, .in_root = seeded_below(seed, 2),
				     .no_follow = seeded_below(seed, 2) };
	int flags = resolver.no_follow ? O_NOFOLLOW : 0;
	int64_t expected = kernel_finds(tree, whole, flags, resolver.in_root ? RESOLVE_IN_ROOT : RESOLVE_BENEATH);
	int64_t found = resolver_finds(&resolver, directory, path);

	/* With a top, absolute targets beneath it resolve as they do for any program. */
	if (found == expected && found == -EXDEV) {
		resolver.top = tree->top;
		found = resolver_finds(&resolver, directory, path);
		expected = found == -EXDEV ? found : kernel_finds(tree, whole, flags, 0);
		outcomes[1] += found >= 0;
	}
	if (found != expected)
		fail_msg("%s in %s gives %lld, not %lld", whole, tree->top, (long long)found, (long long)expected);
	outcomes[found < 0 ? -found : 0]++;
}

static void paths_lead_where_the_kernel_says(void **state)
{
	unsigned outcomes[ELOOP + 1] = { 0 }; /* by errno; 0 counts successes, and 1 those through the top's own path */

	(void)state;
	for (uint64_t round = 0; round < 150; round++) {
		SCOPED(disk_tree) tree = disk_tree_new();
		uint64_t seed = round << 32;

		fill(&tree, &seed);
		for (int i = 0; i < 200; i++)
			compare(&tree, &seed, outcomes);
	}
	assert_true(outcomes[0] && outcomes[1] && outcomes[ENOENT] && outcomes[ENOTDIR] && outcomes[EXDEV] &&
		    outcomes[ELOOP]);
}

static void forty_symlinks_in_a_row_resolve_and_no_more(void **state)
{
	SCOPED(disk_tree) tree = disk_tree_new();
	const struct resolver resolver = { look_up, &tree };

	(void)state;
	assert_int_equal(mkdirat(tree.fd, "0", 0700), 0);
	for (int i = 1; i <= 41; i++) {
		AUTO_FREE char *link = string_format("%d", i), *target = string_format("%d", i - 1);

		assert_int_equal(symlinkat(target, tree.fd, link), 0);
	}
	assert_int_equal(resolver_finds(&resolver, "", "40"), kernel_finds(&tree, "0", 0, 0));
	assert_int_equal(resolver_finds(&resolver, "", "41"), -ELOOP);
	assert_int_equal(kernel_finds(&tree, "41", 0, 0), -ELOOP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_lead_where_the_kernel_says),
		cmocka_unit_test(forty_symlinks_in_a_row_resolve_and_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
