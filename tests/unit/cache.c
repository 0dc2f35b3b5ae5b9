/* The mounts' cache, over a store in memory that counts what is asked of it. tests/e2e has the real registry. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../../oci/backend.h"
#include "../lib/memory_blob.h"
#include "../lib/seeded.h"
#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/cache/cache.h"
#include "databake/io/file.h"

#define FILE_SIZE 110000
#define FILE_STRIDE 110592
#define FILES 720
#define DATA_END ((uint64_t)(FILES + 1) * FILE_STRIDE)
#define METADATA (256 * KiB)
#define TENTH (DATA_END / 10)

static struct {
	struct store store;
	struct memory_blob large, small;
	_Atomic uint64_t requests, bytes;
	_Atomic bool slow;
	const char *domain;
	enum prefetch_mode prefetch;
	char dir[4096];
	struct mount_cache *cache;
	struct lazy_image *image;
	struct ranged *layer;
} the;

static struct reader *serve(struct store *self, const struct descriptor *blob, uint64_t offset, uint64_t length,
			    struct error *err)
{
	const struct memory_blob *from = blob->size == the.large.bytes.size ? &the.large : &the.small;

	(void)self;
	the.requests++;
	the.bytes += length;
	return !the.slow || cancel_sleep(0.05, err) ? reader_of_memory(from->bytes.data + offset, length) : NULL;
}

static struct memory_blob blob_with_data(uint64_t data_end)
{
	struct memory_blob blob = memory_blob_of(data_end + METADATA, true);

	blob.layer.metadata_offset = data_end;
	return blob;
}

static int make_blobs(void **state)
{
	static const struct store_ops ops = { .read_blob = serve };

	(void)state;
	the.store.ops = &ops;
	the.large = blob_with_data(DATA_END);
	the.small = blob_with_data(41ULL * FILE_STRIDE);
	return 0;
}

static int free_blobs(void **state)
{
	(void)state;
	memory_blob_release(&the.large);
	memory_blob_release(&the.small);
	return 0;
}

static void unmount(void)
{
	if (the.image)
		lazy_image_close(TAKE(the.image));
	if (the.cache)
		mount_cache_close(TAKE(the.cache));
}

#define IMAGE_OF(layer) (&(struct cached_image){ &the.store, layer, 1, NULL, the.domain, the.prefetch })

/* Starts with nothing in memory and nothing counted. */
static void mount_layer(const struct layer_info *info, uint64_t size)
{
	struct error err;

	unmount();
	assert_non_null(the.cache = mount_cache_open(&(struct cache_options){ the.dir, size }, &err));
	assert_true(cache_prepare_disk(the.cache, &err));
	assert_non_null(the.image = lazy_image_open(the.cache, IMAGE_OF(info), &err));
	the.layer = lazy_image_layer(the.image, 0);
	the.requests = the.bytes = 0;
}

static int make_dir(void **state)
{
	(void)state;
	snprintf(the.dir, sizeof(the.dir), "%s/cache-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
	the.slow = false;
	the.domain = NULL;
	the.prefetch = PREFETCH_NONE;
	return !mkdtemp(the.dir);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *where)
{
	(void)status, (void)type, (void)where;
	return remove(path);
}

static int remove_dir(void **state)
{
	(void)state;
	unmount();
	return nftw(the.dir, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static bool is_right(const char *data, size_t size, uint64_t offset)
{
	return memcmp(data, the.large.bytes.data + offset, size) == 0;
}

struct awaited_read {
	struct read_reply reply;
	struct byte_range range;
	struct error *err;
	bool right;
	sem_t replied;
};

static void compare_pieces(struct read_reply *reply, const struct iovec *pieces, size_t count)
{
	struct awaited_read *self = (struct awaited_read *)reply;
	uint64_t offset = self->range.offset;
	size_t i = 0;

	while (i < count && is_right(pieces[i].iov_base, pieces[i].iov_len, offset))
		offset += pieces[i++].iov_len;
	self->right = i == count && offset == self->range.offset + self->range.length;
	sem_post(&self->replied);
}

static void keep_error(struct read_reply *reply, struct error *err)
{
	struct awaited_read *self = (struct awaited_read *)reply;

	*self->err = *err;
	sem_post(&self->replied);
}

static void start_read(struct awaited_read *self, struct ranged *layer, struct byte_range file, struct byte_range range,
		       struct error *err)
{
	*self = (struct awaited_read){ { compare_pieces, keep_error }, range, err };
	sem_init(&self->replied, 0, 0);
	lazy_file_reads.read(layer, file, range, &self->reply);
}

static bool reads_right(struct ranged *layer, struct byte_range file, struct byte_range range, struct error *err)
{
	struct awaited_read read;

	start_read(&read, layer, file, range, err);
	sem_wait(&read.replied);
	return read.right;
}

/* In pieces, as the kernel reads. */
static bool read_file(void *context, size_t number, struct error *err)
{
	struct byte_range file = { (context ? *(size_t *)context : number + 1) * FILE_STRIDE, FILE_SIZE };

	for (uint64_t at = file.offset, step; at < file.offset + file.length; at += step) {
		step = MIN(40000, file.offset + file.length - at);
		if (!reads_right(the.layer, file, (struct byte_range){ at, step }, err))
			return false;
	}
	return true;
}

/* A seed of 0 reads in order. */
static void read_epoch(size_t first, size_t count, uint64_t seed)
{
	size_t order[FILES] = { 0 };
	struct error err;

	for (size_t i = 0; i < count; i++) {
		size_t other = seed ? seeded_below(&seed, i + 1) : i;

		order[i] = order[other];
		order[other] = first + i;
	}
	for (size_t i = 0; i < count; i++)
		assert_true(read_file(NULL, order[i], &err));
}

static void read_metadata(void)
{
	static char data[METADATA];
	struct error err;

	assert_true(ranged_read(the.layer, data, sizeof(data), DATA_END, &err));
	assert_true(is_right(data, sizeof(data), DATA_END));
}

static glob_t files_like(const char *pattern)
{
	AUTO_FREE char *full = string_format("%s/%s", the.dir, pattern);
	glob_t found;

	assert_int_equal(glob(full, 0, NULL, &found), 0);
	return found;
}

static uint64_t bytes_on_disk(void)
{
	glob_t found = files_like("*");
	uint64_t bytes = 0;
	struct stat status;

	for (size_t i = 0; i < found.gl_pathc; i++)
		bytes += stat(found.gl_pathv[i], &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
	globfree(&found);
	return bytes;
}

static void a_file_is_one_request_however_many_threads_miss_it(void **state)
{
	struct error err;

	(void)state;
	mount_layer(&the.large.layer, TENTH);
	read_metadata();
	the.requests = 0;
	the.slow = true;
	assert_true(pool_each(8, 8, read_file, &(size_t){ 300 }, &err));
	assert_int_equal(the.requests, 1);
}

static void a_read_of_any_size_has_the_bytes_that_were_asked_for(void **state)
{
	static const uint64_t lengths[] = { 1, 2, 32 * KiB, 2016 * KiB - 1, 2016 * KiB + 2, 3 * MiB };
	struct error err;

	(void)state;
	mount_layer(&the.large.layer, TENTH);
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		struct byte_range range = { (i + 1) * MiB - 1, lengths[i] };

		assert_true(reads_right(the.layer, range, range, &err));
	}
}

/* A second mount, whose registry takes requests and answers none. */
static struct {
	struct store store;
	struct cancel_scope scope;
	struct lazy_image *image;
	struct pool *readers;
	_Atomic unsigned requests;
} silent;

static struct reader *never_answer(struct store *self, const struct descriptor *blob, uint64_t offset, uint64_t length,
				   struct error *err)
{
	(void)self, (void)blob, (void)offset, (void)length;
	silent.requests++;
	cancel_sleep(3600, err);
	return NULL;
}

static bool read_in_vain(void *context, void *offset, struct error *err)
{
	(void)context;
	return !ranged_read(lazy_image_layer(silent.image, 0), &(char){ 0 }, 1, *(uint64_t *)offset, err);
}

static void start_silent_mount(const struct layer_info *layer, uint64_t *offsets, unsigned count)
{
	static const struct store_ops ops = { .read_blob = never_answer };
	struct error err;

	silent.store.ops = &ops;
	silent.requests = 0;
	silent.scope.cancelled = false;
	silent.scope.parent = cancel_enter(&silent.scope);
	silent.image = lazy_image_open(the.cache, &(struct cached_image){ &silent.store, layer, 1 }, &err);
	silent.readers = pool_start(count, read_in_vain, NULL);
	for (size_t i = 0; i < count; i++)
		pool_submit(silent.readers, &offsets[i]);
	cancel_enter(silent.scope.parent);
	while (silent.requests < MIN(count, cache_resources(the.cache)->connections.limit))
		usleep(1000);
}

static void end_silent_mount(void)
{
	struct error err;

	cancel_scope(&silent.scope);
	assert_true(pool_finish(silent.readers, &err));
	lazy_image_close(silent.image);
}

static void a_mount_with_a_silent_registry_holds_up_no_other_and_gives_back_what_it_took(void **state)
{
	uint64_t offsets[300];

	(void)state;
	mount_layer(&the.large.layer, TENTH);
	read_metadata();
	for (size_t i = 0; i < COUNT_OF(offsets); i++)
		offsets[i] = (2 * i + 1) * FILE_STRIDE;
	start_silent_mount(&the.large.layer, offsets, COUNT_OF(offsets));
	read_epoch(0, 100, 1);
	assert_int_equal(silent.requests, cache_resources(the.cache)->connections.limit);
	end_silent_mount();
	read_epoch(100, 100, 0);
	lazy_image_close(TAKE(the.image));
	assert_int_equal(cache_resources(the.cache)->connections.used, 0);
	assert_int_equal(cache_resources(the.cache)->threads.used, 0);
}

static bool read_through_either(void *other, size_t number, struct error *err)
{
	struct byte_range file = { 300ULL * FILE_STRIDE, FILE_SIZE };

	return reads_right(number % 2 ? other : the.layer, file, file, err);
}

static void mounts_of_one_layer_merge_their_misses_and_count_their_own_reads(void **state)
{
	struct error err;

	(void)state;
	mount_layer(&the.large.layer, TENTH);
	read_metadata();
	struct lazy_image *other = lazy_image_open(the.cache, IMAGE_OF(&the.large.layer), &err);

	the.requests = 0;
	the.slow = true;
	assert_true(pool_each(8, 8, read_through_either, lazy_image_layer(other, 0), &err));
	assert_int_equal(the.requests, 1);
	assert_int_equal(lazy_image_counters(other).hit_bytes + lazy_image_counters(other).miss_bytes, 4 * FILE_SIZE);
	lazy_image_close(other);
}

static void a_layer_gives_way_once_its_mount_has_ended(void **state)
{
	struct error err;

	(void)state;
	mount_layer(&the.large.layer, TENTH);
	read_epoch(0, FILES, 0);
	for (int epoch = 0; epoch < 2; epoch++) {
		lazy_image_close(the.image);
		the.image = lazy_image_open(the.cache, IMAGE_OF(&the.small.layer), &err);
		the.layer = lazy_image_layer(the.image, 0);
		the.requests = 0;
		read_epoch(0, 40, 0);
	}
	assert_int_equal(the.requests, 0);
}

static void scans_of_ten_times_the_cache_keep_their_hits_and_the_metadata(void **state)
{
	(void)state;
	mount_layer(&the.large.layer, TENTH);
	read_metadata();
	for (int epoch = 0; epoch < 4; epoch++) {
		mount_layer(&the.large.layer, TENTH);
		read_epoch(0, FILES, 0);
		assert_in_range(bytes_on_disk(), TENTH * 3 / 4, TENTH);
		if (epoch)
			assert_in_range(the.bytes, 0, DATA_END - TENTH * 7 / 10);
		assert_in_range(the.requests, 0, FILES / 4);
	}
	mount_layer(&the.large.layer, TENTH);
	read_metadata();
	assert_int_equal(the.requests, 0);
}

/* With room for half, LRU hits 15% of a shuffled epoch. */
static void shuffled_epochs_hit_nearly_the_share_that_fits(void **state)
{
	struct cache_usage before, after;
	struct error err;

	(void)state;
	for (uint64_t epoch = 1; epoch <= 4; epoch++) {
		unmount();
		assert_true(cache_measure(the.dir, &before, &err));
		mount_layer(&the.large.layer, DATA_END / 2);
		read_epoch(0, FILES, epoch << 32);
		assert_in_range(the.bytes, 0, epoch == 1 ? DATA_END * 14 / 10 : DATA_END * 68 / 100);
	}
	unmount();
	assert_true(cache_measure(the.dir, &after, &err));
	assert_int_equal(after.hit_bytes + after.miss_bytes, 4ULL * FILES * FILE_SIZE);
	assert_in_range(after.hit_bytes - before.hit_bytes, DATA_END * 40 / 100, DATA_END * 55 / 100);
}

static void a_part_that_is_read_again_and_again_displaces_what_is_not(void **state)
{
	(void)state;
	mount_layer(&the.large.layer, TENTH);
	read_epoch(0, FILES, 0);
	for (uint64_t epoch = 1; epoch <= 4; epoch++) {
		mount_layer(&the.large.layer, TENTH);
		read_epoch(300, 40, epoch << 32);
	}
	assert_in_range(the.bytes, 0, 4 * FILE_SIZE);
}

static void what_nobody_has_mounted_gives_way_at_once(void **state)
{
	(void)state;
	mount_layer(&the.large.layer, TENTH);
	read_epoch(0, FILES, 0);
	for (int epoch = 0; epoch < 2; epoch++) {
		mount_layer(&the.small.layer, TENTH);
		read_epoch(0, 40, 0);
	}
	assert_int_equal(the.requests, 0);
}

static void a_change_of_size_keeps_what_fits(void **state)
{
	static const uint64_t sizes[] = { 500 * GiB, TENTH, 0, 40 * GiB };

	(void)state;
	mount_layer(&the.small.layer, TENTH);
	read_epoch(0, 40, 0);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		mount_layer(&the.small.layer, sizes[i]);
		read_epoch(0, 40, 0);
		assert_int_equal(the.requests, 0);
		assert_int_equal(cache_size(the.cache), sizes[i] ? sizes[i] : TENTH);
	}
	mount_layer(&the.small.layer, CACHE_SIZE_MIN);
	assert_in_range(bytes_on_disk(), 1, CACHE_SIZE_MIN);
}

static void a_manifest_with_another_root_gets_nothing_from_the_cache(void **state)
{
	struct layer_info forged = the.small.layer;
	struct error err;

	(void)state;
	mount_layer(&the.small.layer, TENTH);
	read_epoch(0, 40, 0);
	forged.check.root.bytes[0] ^= 1;
	mount_layer(&forged, TENTH);
	assert_false(read_file(NULL, 0, &err));
	assert_int_equal(err.kind, ERROR_DAMAGED);
}

static void damage_a_file(uint64_t *seed)
{
	glob_t found = files_like(seeded_below(seed, 2) ? "databake.*" : "*");
	const char *path = found.gl_pathv[seeded_below(seed, found.gl_pathc)];
	AUTO_FD int fd = open(path, O_WRONLY);
	uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END) + 1, kind = seeded_below(seed, 4);

	/* Read-ahead may have evicted the file meanwhile. */
	if (fd < 0) {
		globfree(&found);
		return;
	}
	if (kind == 0)
		unlink(path);
	if (kind == 1)
		assert_int_equal(ftruncate(fd, (off_t)seeded_below(seed, size)), 0);
	for (int i = 0; kind > 1 && i < 200; i++) {
		uint8_t byte = (uint8_t)seeded_below(seed, 256);

		/* Past the version: a newer one is refused. */
		assert_int_equal(pwrite(fd, &byte, 1, (off_t)(12 + seeded_below(seed, size))), 1);
	}
	globfree(&found);
}

static void no_damage_to_the_dir_changes_a_byte_or_breaks_the_limit(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (int round = 0; round < 40; round++) {
		mount_layer(&the.small.layer, CACHE_SIZE_MIN);
		read_epoch(0, 20, ++seed);
		damage_a_file(&seed);
		read_epoch(20, 20, ++seed);
		unmount();
		assert_in_range(bytes_on_disk(), 1, CACHE_SIZE_MIN);
		damage_a_file(&seed);
	}
}

static void assert_pulls(const struct memory_blob *blob, int *fd)
{
	AUTO_FREE char *data = memory_zeroed(1, blob->bytes.size);
	struct error err;

	the.requests = 0;
	assert_true(cache_pull(the.cache, IMAGE_OF(&blob->layer), fd, &err));
	assert_true(file_read_at(*fd, data, blob->bytes.size, 0, &err));
	assert_memory_equal(data, blob->bytes.data, blob->bytes.size);
}

static void a_whole_blob_is_kept_while_it_is_open_and_no_longer(void **state)
{
	struct cache_usage usage;
	struct error err;
	uint64_t freed;
	int fd;

	(void)state;
	mount_layer(&the.large.layer, TENTH);
	assert_false(cache_fits(the.cache, IMAGE_OF(&the.large.layer)));
	read_epoch(0, 100, 0);
	mount_layer(&the.large.layer, TENTH);
	assert_true(cache_fits(the.cache, IMAGE_OF(&the.small.layer)));
	assert_pulls(&the.small, &fd);
	read_epoch(0, 200, 0);
	assert_in_range(bytes_on_disk(), 1, TENTH);
	unmount();
	the.cache = mount_cache_open(&(struct cache_options){ the.dir, CACHE_SIZE_MIN }, &err);
	assert_false(cache_prepare_disk(the.cache, &err));
	unmount();
	assert_in_range(bytes_on_disk(), TENTH * 3 / 4, TENTH);
	assert_true(cache_prune(the.dir, &freed, &err));
	assert_true(cache_measure(the.dir, &usage, &err));
	assert_int_equal(usage.mounted_blobs, 1);
	close(fd);
	mount_layer(&the.small.layer, TENTH);
	read_epoch(0, 40, 0);
	assert_int_equal(the.requests, 0);
	mount_layer(&the.large.layer, TENTH);
	read_epoch(0, 100, 0);
	assert_true(cache_measure(the.dir, &usage, &err));
	assert_int_equal(usage.blobs, 0);
}

static void a_manifest_with_another_root_cannot_write_over_a_mounted_blob(void **state)
{
	struct layer_info forged = the.small.layer;
	struct error err;
	int fd, other;

	(void)state;
	mount_layer(&the.large.layer, TENTH);
	assert_pulls(&the.small, &fd);
	forged.check.root.bytes[0] ^= 1;
	the.requests = 0;
	assert_false(cache_pull(the.cache, IMAGE_OF(&forged), &other, &err));
	assert_int_equal(err.kind, ERROR_DAMAGED);
	assert_int_equal(the.requests, 0);
	close(fd);
}

static void a_whole_blob_is_mended_wherever_it_is_damaged(void **state)
{
	SCOPED(memory_blob) plain = the.small;
	int fd;

	(void)state;
	plain.layer.check.chunk = 0;
	plain.bytes = (struct buffer){ 0 };
	buffer_add(&plain.bytes, the.small.bytes.data, the.small.bytes.size);
	mount_layer(&the.large.layer, TENTH);
	assert_pulls(&the.small, &fd);
	close(fd);
	glob_t found = files_like("*.blob");
	AUTO_FD int writer = open(found.gl_pathv[0], O_WRONLY);
	const uint64_t places[] = { 0, 3000000, the.small.layer.check.offset + 40, the.small.bytes.size - 1 };

	globfree(&found);
	for (size_t i = 0; i < 2 * COUNT_OF(places); i++) {
		assert_int_equal(pwrite(writer, "?", 1, (off_t)places[i / 2]), 1);
		for (uint64_t requests = 2; requests-- > 0; close(fd)) {
			assert_pulls(i % 2 ? &plain : &the.small, &fd);
			assert_int_equal(the.requests, requests);
		}
	}
}

/* What a new mount of the small blob in that domain fetches for one file, beside a mount that stays open. */
static uint64_t requests_in_domain(const char *domain)
{
	struct error err;

	the.domain = domain;
	struct lazy_image *image = lazy_image_open(the.cache, IMAGE_OF(&the.small.layer), &err);

	the.requests = 0;
	the.layer = lazy_image_layer(image, 0);
	assert_true(read_file(NULL, 5, &err));
	lazy_image_close(image);
	return the.requests;
}

static void a_trust_domain_is_served_nothing_that_another_has_fetched(void **state)
{
	int fd;

	(void)state;
	the.domain = "one";
	mount_layer(&the.small.layer, DATA_END);
	read_epoch(5, 1, 0);
	uint64_t cold = the.requests;

	assert_pulls(&the.small, &fd);
	close(fd);
	assert_int_equal(requests_in_domain("one"), 0);
	assert_int_equal(requests_in_domain("two"), cold);
	assert_int_equal(requests_in_domain("two"), 0);
	assert_int_equal(requests_in_domain(""), cold);
	assert_int_equal(requests_in_domain(NULL), cold);
	assert_pulls(&the.small, &fd);
	close(fd);
	assert_int_not_equal(the.requests, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_dir, remove_dir)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_file_is_one_request_however_many_threads_miss_it),
		TEST(a_read_of_any_size_has_the_bytes_that_were_asked_for),
		TEST(a_mount_with_a_silent_registry_holds_up_no_other_and_gives_back_what_it_took),
		TEST(mounts_of_one_layer_merge_their_misses_and_count_their_own_reads),
		TEST(a_layer_gives_way_once_its_mount_has_ended),
		TEST(scans_of_ten_times_the_cache_keep_their_hits_and_the_metadata),
		TEST(shuffled_epochs_hit_nearly_the_share_that_fits),
		TEST(a_part_that_is_read_again_and_again_displaces_what_is_not),
		TEST(what_nobody_has_mounted_gives_way_at_once),
		TEST(a_change_of_size_keeps_what_fits),
		TEST(a_manifest_with_another_root_gets_nothing_from_the_cache),
		TEST(no_damage_to_the_dir_changes_a_byte_or_breaks_the_limit),
		TEST(a_whole_blob_is_kept_while_it_is_open_and_no_longer),
		TEST(a_manifest_with_another_root_cannot_write_over_a_mounted_blob),
		TEST(a_whole_blob_is_mended_wherever_it_is_damaged),
		TEST(a_trust_domain_is_served_nothing_that_another_has_fetched),
	};

	return cmocka_run_group_tests(tests, make_blobs, free_blobs);
}
