#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "../lib/seeded.h"
#include "databake/io/file.h"
#include "databake/layer/filesystem.h"
#include "databake/layer/layer_writer.h"
#include "databake/layer/packer.h"

#define MOST_FILES 200
#define READERS 4

static const enum compression_kind kinds[] = { COMPRESSION_NONE, COMPRESSION_LZ4, COMPRESSION_ZSTD };

struct sample {
	size_t count;
	struct entry entries[MOST_FILES];
	struct entry *members[MOST_FILES];
	uint32_t numbers[MOST_FILES];
	char *contents[MOST_FILES];
	struct arena arena;
};

static void sample_release(struct sample *sample)
{
	arena_release(&sample->arena);
}

/* Returns the file's content, all zeros so far. */
static char *add_file(struct sample *sample, size_t size)
{
	size_t i = sample->count++;
	AUTO_FREE char *name = string_format("%zu", i);

	sample->entries[i] = (struct entry){ .path = arena_string(&sample->arena, name, strlen(name)), .size = size };
	sample->members[i] = &sample->entries[i];
	sample->numbers[i] = (uint32_t)i;
	sample->contents[i] = arena_alloc(&sample->arena, size + sizeof(uint64_t));
	return sample->contents[i];
}

/* With few `words`, it compresses. */
static void fill(char *data, size_t size, uint64_t words, uint64_t *seed)
{
	for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
		uint64_t word = seeded_below(seed, words);

		memcpy(data + i, &word, sizeof(word));
	}
}

static void add_mixed_files(struct sample *sample, size_t count, uint64_t seed)
{
	while (count--) {
		size_t size = 1 + seeded_below(&seed, count % 8 ? 40 * KiB : 1500 * KiB);
		char *content = add_file(sample, size);

		for (size_t done = 0, step; done < size; done += step) {
			const uint64_t words[] = { 1, 50, UINT64_MAX };

			step = 1 + seeded_below(&seed, 100 * KiB);
			fill(content + done, MIN(step, size - done), words[seeded_below(&seed, COUNT_OF(words))],
			     &seed);
		}
	}
}

static struct buffer pack(const struct sample *sample, enum compression_kind kind, unsigned threads, size_t step)
{
	AUTO(worker_pool) *workers = worker_pool_start(threads);
	AUTO(compressor) *compressor = compressor_open(compression_default(kind));
	struct error err;
	AUTO_FD int fd = file_open_unnamed(P_tmpdir, &err);
	AUTO(packer) *packer = erofs_packer_open(&(struct pack_options){ fd, compressor, workers });
	struct buffer image = { 0 };
	struct packed packed;

	for (size_t i = 0; i < sample->count && sample->contents[i]; i++) {
		size_t size = sample->entries[i].size;

		assert_true(packer->start_file(packer, size, 0, &err));
		for (size_t done = 0; done < size; done += step)
			assert_true(packer->write(packer, sample->contents[i] + done, MIN(step, size - done), &err));
	}
	assert_true(packer->finish(packer, sample->members, sample->numbers, sample->count, &packed, &err));
	assert_true(file_read_at(fd, buffer_extend(&image, packed.size), packed.size, 0, &err));
	return image;
}

static bool read_file(struct filesystem *filesystem, const struct entry *file, char *data, size_t size, uint64_t offset,
		      struct error *err)
{
	uint64_t id = 0;
	bool found = false;

	if (!filesystem->find(filesystem, filesystem->root, file->path, &id, &found, err))
		return false;
	return found ? filesystem->read_at(filesystem, id, data, size, offset, err) : error_set(err, "not found");
}

static void expect_files(const struct sample *sample, const struct buffer *image)
{
	struct error err;
	AUTO(ranged) *bytes = ranged_of_memory(image->data, image->size);
	AUTO(filesystem) *filesystem = erofs_open(bytes, &err);

	for (size_t i = 0; i < sample->count; i++) {
		size_t size = sample->entries[i].size;
		AUTO_FREE char *data = memory_zeroed(1, size);

		assert_true(read_file(filesystem, &sample->entries[i], data, size, 0, &err));
		assert_int_equal(memcmp(data, sample->contents[sample->numbers[i]], size), 0);
	}
}

static void threads_and_write_sizes_leave_no_trace(void **state)
{
	SCOPED(sample) sample = { 0 };

	(void)state;
	add_mixed_files(&sample, 60, 1);
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		SCOPED(buffer) one = pack(&sample, kinds[i], 1, 2 * MiB);
		SCOPED(buffer) other = pack(&sample, kinds[i], 5, 1021);

		assert_int_equal(one.size, other.size);
		assert_int_equal(memcmp(one.data, other.data, one.size), 0);
		expect_files(&sample, &one);
	}
}

static void members_may_share_a_file_or_be_none(void **state)
{
	SCOPED(sample) sample = { 0 };
	SCOPED(buffer) empty = pack(&sample, COMPRESSION_ZSTD, 1, MiB);

	(void)state;
	assert_int_equal(empty.size, 8 * KiB);
	add_mixed_files(&sample, 9, 2);
	for (uint32_t file = 0; file < 9; file++) {
		add_file(&sample, sample.entries[file].size);
		sample.contents[sample.count - 1] = NULL;
		sample.numbers[sample.count - 1] = file;
	}
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		SCOPED(buffer) image = pack(&sample, kinds[i], 2, MiB);

		expect_files(&sample, &image);
	}
}

static void only_files_equal_in_every_byte_are_stored_once(void **state)
{
	const size_t size = MiB + 5000, changed[] = { 777, MiB - 1, size - 1 };

	(void)state;
	for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
		SCOPED(sample) sample = { 0 };
		char *original = add_file(&sample, size);
		uint64_t seed = 3;

		fill(original, size, UINT64_MAX, &seed);
		memset(original + 64 * KiB, 0, i % 2 * 256 * KiB);
		for (size_t j = 0; j < COUNT_OF(changed); j++)
			((char *)memcpy(add_file(&sample, size), original, size))[changed[j]] ^= 1;
		SCOPED(buffer) before = pack(&sample, kinds[i / 2], 2, MiB);

		memcpy(add_file(&sample, size), original, size);
		SCOPED(buffer) after = pack(&sample, kinds[i / 2], 2, MiB);

		assert_in_range(after.size - before.size, 0, 4 * KiB);
		expect_files(&sample, &after);
	}
}

/* Tails of a little over half a block waste the most. */
static void noise_of_any_size_stays_within_the_cost_of_its_members(void **state)
{
	const size_t tails[] = { 1, 1366, 1984, 1985, 2016, 2048, 2560, 4095 };

	(void)state;
	for (size_t i = 0; i < COUNT_OF(tails); i++) {
		SCOPED(sample) sample = { 0 };
		uint64_t seed = 4, cost = LAYER_BASE_COST;

		while (sample.count < 100) {
			fill(add_file(&sample, 32 * KiB + tails[i]), 32 * KiB + tails[i], UINT64_MAX, &seed);
			cost += layer_member_cost(sample.members[sample.count - 1]);
		}
		SCOPED(buffer) image = pack(&sample, COMPRESSION_LZ4, 2, MiB);

		assert_in_range(image.size, 100 * 32 * KiB, cost);
		expect_files(&sample, &image);
	}
}

struct visitor {
	pthread_t thread;
	const struct sample *sample;
	struct filesystem *filesystem;
	uint64_t seed, faults;
};

static void *read_ranges(void *context)
{
	struct visitor *visitor = context;
	const struct sample *sample = visitor->sample;
	char data[20000];
	struct error err;

	for (int round = 0; round < 500; round++) {
		size_t file = seeded_below(&visitor->seed, sample->count), size = sample->entries[file].size;
		size_t offset = seeded_below(&visitor->seed, size), length = MIN(sizeof(data), size - offset);

		visitor->faults +=
			!read_file(visitor->filesystem, &sample->entries[file], data, length, offset, &err) ||
			memcmp(data, sample->contents[file] + offset, length) != 0;
	}
	return NULL;
}

static void threads_read_any_ranges_at_once(void **state)
{
	SCOPED(sample) sample = { 0 };
	struct visitor visitors[READERS];
	struct error err;

	(void)state;
	add_mixed_files(&sample, 120, 5);
	SCOPED(buffer) image = pack(&sample, COMPRESSION_ZSTD, 2, MiB);
	AUTO(ranged) *bytes = ranged_of_memory(image.data, image.size);
	AUTO(filesystem) *filesystem = erofs_open(bytes, &err);

	for (size_t i = 0; i < READERS; i++) {
		visitors[i] = (struct visitor){ .sample = &sample, .filesystem = filesystem, .seed = i << 32 };
		assert_int_equal(pthread_create(&visitors[i].thread, NULL, read_ranges, &visitors[i]), 0);
	}
	for (size_t i = 0; i < READERS; i++)
		pthread_join(visitors[i].thread, NULL);
	for (size_t i = 0; i < READERS; i++)
		assert_int_equal(visitors[i].faults, 0);
}

static void a_cut_image_gives_the_right_bytes_or_an_error(void **state)
{
	SCOPED(sample) sample = { 0 };
	AUTO_FREE char *data = memory_zeroed(1, 1500 * KiB);
	size_t refused = 0;

	(void)state;
	add_mixed_files(&sample, 8, 6);
	SCOPED(buffer) image = pack(&sample, COMPRESSION_LZ4, 2, MiB);

	for (size_t size = image.size - 4 * KiB; size < image.size; size += 37) {
		struct error err;
		AUTO(ranged) *bytes = ranged_of_memory(image.data, size);
		AUTO(filesystem) *filesystem = erofs_open(bytes, &err);

		for (size_t i = 0; i < sample.count; i++) {
			if (read_file(filesystem, &sample.entries[i], data, sample.entries[i].size, 0, &err)) {
				assert_int_equal(memcmp(data, sample.contents[i], sample.entries[i].size), 0);
			} else {
				assert_int_equal(err.kind, ERROR_DAMAGED);
				refused++;
			}
		}
	}
	assert_true(refused > sample.count);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_and_write_sizes_leave_no_trace),
		cmocka_unit_test(members_may_share_a_file_or_be_none),
		cmocka_unit_test(only_files_equal_in_every_byte_are_stored_once),
		cmocka_unit_test(noise_of_any_size_stays_within_the_cost_of_its_members),
		cmocka_unit_test(threads_read_any_ranges_at_once),
		cmocka_unit_test(a_cut_image_gives_the_right_bytes_or_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
