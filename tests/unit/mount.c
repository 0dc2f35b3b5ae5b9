/* What a mount reads in the kernel's table, and what it says that a kernel needs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <cmocka.h>

#include "../../src/image/overlay_dir.h"
#include "../../src/mount/kernel_mount.h"
#include "databake/io/file.h"

static struct mount_row row_at(const char *path)
{
	static const char table[] =
		"20 1 254:0 / / rw shared:1 - ext4 /dev/vda rw\n"
		"30 20 0:40 / /a\\040-\\040b ro shared:2 master:1 - fuse.databake databake+folder ro,user_id=1000\n"
		"31 20 7:3 / /data ro - erofs databake ro\n"
		"32 20 0:41 / /covered ro - overlay databake ro,lowerdir=0:1\n"
		"33 32 0:42 / /covered rw - tmpfs none rw\n";
	AUTO_FD int fd = memfd_create("mountinfo", 0);
	AUTO_FREE char *name = string_format("/proc/self/fd/%d", fd);
	struct mount_row row;
	struct error err;

	assert_true(file_write_all(fd, table, strlen(table), &err));
	assert_true(mount_table_find(name, path, &row, &err));
	return row;
}

static void the_top_mount_at_a_dir_is_found(void **state)
{
	struct mount_row fuse = row_at("/a - b"), kernel = row_at("/data"), covered = row_at("/covered");

	(void)state;
	assert_true(fuse.ours && fuse.fuse && fuse.own_dir);
	assert_int_equal(fuse.owner, 1000);
	assert_true(kernel.ours && !kernel.fuse && !kernel.own_dir);
	assert_int_equal(kernel.device, makedev(7, 3));
	assert_true(covered.present && !covered.ours);
	assert_false(row_at("/dat").present);
}

static void each_format_names_its_kernel(void **state)
{
	static const struct {
		bool squashfs;
		enum compression_kind codec;
		unsigned block_size, page_size;
		const char *text;
	} cases[] = {
		{ false, COMPRESSION_NONE, 512, 4096,
		  "EROFS with blocks of 512 bytes needs Linux 6.4 and CONFIG_EROFS_FS" },
		{ false, COMPRESSION_LZ4, 4096, 4096, "EROFS with lz4 needs Linux 6.1 and CONFIG_EROFS_FS_ZIP" },
		{ false, COMPRESSION_LZ4, 4096, 65536,
		  "EROFS with lz4 and blocks of 4096 bytes needs Linux 6.8 and CONFIG_EROFS_FS_ZIP" },
		{ false, COMPRESSION_NONE, 16384, 4096,
		  "EROFS with blocks of 16384 bytes does not go with pages of 4096" },
		{ true, COMPRESSION_ZSTD, 32768, 4096, "SquashFS with zstd needs Linux 4.14 and CONFIG_SQUASHFS_ZSTD" },
		{ true, COMPRESSION_ZSTD, 32768, 65536,
		  "SquashFS with blocks of 32768 bytes does not go with pages of 65536" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct filesystem filesystem = { .block_size = cases[i].block_size, .codec = cases[i].codec };
		SCOPED(buffer) text = { 0 };

		kernel_add_needs(&text, cases[i].squashfs, &filesystem, cases[i].page_size);
		assert_string_equal(text.data, cases[i].text);
	}
}

static void dirs_of_thousands_of_layers_stop_at_a_limit_until_some_are_forgotten(void **state)
{
	AUTO_FREE struct layer_info *layers = memory_zeroed(4096, sizeof(*layers));
	const struct image image = { .layers = layers, .layer_count = 4096 };
	struct budget bytes = { 150 * KiB };
	SCOPED(dir_table) table = { 0 };
	struct error err;

	(void)state;
	dir_table_init(&table, &image, &bytes);
	uint64_t first = dir_table_hold(&table, &image, table.root, "a", &err);

	assert_true(first && dir_table_hold(&table, &image, table.root, "b", &err));
	assert_false(dir_table_hold(&table, &image, table.root, "c", &err));
	assert_non_null(strstr(err.message, "of memory"));
	assert_int_equal(dir_table_hold(&table, &image, table.root, "a", &err), first);
	dir_table_forget(&table, first, 2);
	assert_true(dir_table_hold(&table, &image, table.root, "c", &err));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_top_mount_at_a_dir_is_found),
		cmocka_unit_test(each_format_names_its_kernel),
		cmocka_unit_test(dirs_of_thousands_of_layers_stop_at_a_limit_until_some_are_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
