/* The packer and the reader on each other. tests/e2e/squashfs.bats holds both against other people's programs. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <libdeflate.h>

#include "../lib/seeded.h"
#include "databake/io/file.h"
#include "databake/layer/layer_writer.h"
#include "databake/layer/packer.h"
#include "databake/layer/squashfs.h"

#define BLOCK (32 * KiB)

/* Files in the root, named by their numbers. */
struct sample {
	struct tree tree;
	struct {
		struct buffer *items;
		size_t count, capacity;
	} contents;
};

static void sample_release(struct sample *sample)
{
	for (size_t i = 0; i < sample->contents.count; i++)
		buffer_release(&sample->contents.items[i]);
	free(sample->contents.items);
	tree_release(&sample->tree);
}

static void add_name(struct sample *sample, uint64_t size)
{
	AUTO_FREE char *name = string_format("%zu", sample->tree.entries.count);

	tree_add(&sample->tree, &(struct entry){ .path = name, .origin = name, .size = size });
}

static uint8_t *add_zeros(struct sample *sample, size_t size)
{
	struct buffer content = { 0 };

	buffer_extend(&content, size);
	LIST_PUSH(&sample->contents, content);
	add_name(sample, size);
	return (uint8_t *)content.data;
}

static void fill(uint8_t *data, size_t size, unsigned values, uint64_t *seed)
{
	for (size_t i = 0; i < size; i++)
		data[i] = (uint8_t)seeded_below(seed, values);
}

static void add_copy(struct sample *sample, size_t of)
{
	struct buffer original = sample->contents.items[of];

	memcpy(add_zeros(sample, original.size), original.data, original.size);
}

static struct sample mixed_sample(uint64_t seed, size_t count)
{
	static const size_t sizes[] = { 2, 500, 3000, 9000, BLOCK, BLOCK, 2 * BLOCK, 5 * BLOCK + 77 };
	static const unsigned values[] = { 1, 4, 256 };
	struct sample sample = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (i && !seeded_below(&seed, 5)) {
			add_copy(&sample, seeded_below(&seed, i));
			continue;
		}
		size_t size = sizes[seeded_below(&seed, COUNT_OF(sizes))] - 1;

		size += seeded_below(&seed, 3);
		uint8_t *data = add_zeros(&sample, size);

		for (size_t at = 0, step; at < size; at += step) {
			step = 1 + seeded_below(&seed, 2 * BLOCK);
			step = MIN(step, size - at);
			fill(data + at, step, values[seeded_below(&seed, COUNT_OF(values))], &seed);
		}
	}
	return sample;
}

struct packing {
	struct pack_options options;
	struct packer *packer;
};

static struct packing packing_open(enum compression_kind kind, unsigned threads)
{
	struct error err;
	struct pack_options options = { file_open_unnamed("/tmp", &err), compressor_open(compression_default(kind)),
					worker_pool_start(threads) };

	assert_true(options.fd >= 0);
	return (struct packing){ options, squashfs_packer_open(&options) };
}

static void packing_release(struct packing *packing)
{
	packer_close(packing->packer);
	worker_pool_stop(packing->options.workers);
	compressor_close(packing->options.compressor);
	file_release(&packing->options.fd);
}

static struct buffer finish(struct packing *packing, const struct entries *members)
{
	AUTO_FREE uint32_t *files = memory_zeroed(members->count + 1, sizeof(*files));
	uint64_t cost = LAYER_BASE_COST;
	struct buffer image = { 0 };
	struct packed packed;
	struct error err;

	for (size_t i = 0; i < members->count; i++) {
		files[i] = (uint32_t)i;
		cost += layer_member_cost(members->items[i]);
	}
	assert_true(packing->packer->finish(packing->packer, members->items, files, members->count, &packed, &err));
	assert_in_range(packed.size, 4096, cost);
	assert_true(file_read_at(packing->options.fd, buffer_extend(&image, packed.size), packed.size, 0, &err));
	return image;
}

static struct buffer pack(const struct sample *sample, enum compression_kind kind, unsigned threads, size_t step)
{
	SCOPED(packing) packing = packing_open(kind, threads);
	struct packer *packer = packing.packer;
	struct error err;

	for (size_t i = 0; i < sample->contents.count; i++) {
		const struct buffer *content = &sample->contents.items[i];

		assert_true(packer->start_file(packer, content->size, 0, &err));
		for (size_t at = 0; at < content->size; at += step)
			assert_true(packer->write(packer, content->data + at, MIN(step, content->size - at), &err));
	}
	return finish(&packing, &sample->tree.entries);
}

static bool range_is(struct filesystem *filesystem, const char *name, uint64_t offset, const void *wanted, size_t size)
{
	AUTO_FREE char *got = memory_resize(NULL, size + 1, 1);
	struct error err;
	bool found;
	uint64_t id;

	return filesystem->find(filesystem, filesystem->root, name, &id, &found, &err) && found &&
	       filesystem->read_at(filesystem, id, got, size, offset, &err) && memcmp(got, wanted, size) == 0;
}

struct check {
	const struct sample *sample;
	struct filesystem *filesystem;
	uint64_t seed;
	size_t wrong;
};

static void *check_files(void *context)
{
	struct check *check = context;

	for (size_t i = 0; i < check->sample->contents.count; i++) {
		const struct buffer *content = &check->sample->contents.items[i];
		const char *name = check->sample->tree.entries.items[i]->path;
		size_t offset = seeded_below(&check->seed, content->size);
		size_t size = seeded_below(&check->seed, content->size - offset + 1);

		check->wrong += !range_is(check->filesystem, name, offset, content->data + offset, size) ||
				!range_is(check->filesystem, name, 0, content->data, content->size);
	}
	return NULL;
}

static void assert_holds(const struct buffer *bytes, const struct sample *sample)
{
	struct error err;
	AUTO(ranged) *image = ranged_of_memory(bytes->data, bytes->size);
	AUTO(filesystem) *filesystem = squashfs_open(image, &err);
	struct check checks[3];
	pthread_t threads[COUNT_OF(checks)];

	assert_non_null(filesystem);
	for (size_t i = 0; i < COUNT_OF(checks); i++) {
		checks[i] = (struct check){ sample, filesystem, i << 32 };
		assert_int_equal(pthread_create(&threads[i], NULL, check_files, &checks[i]), 0);
	}
	for (size_t i = 0; i < COUNT_OF(checks); i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < COUNT_OF(checks); i++)
		assert_int_equal(checks[i].wrong, 0);
}

static void threads_and_write_sizes_leave_no_trace_and_any_range_reads_back(void **state)
{
	SCOPED(sample) sample = mixed_sample(1, 400);

	(void)state;
	for (enum compression_kind kind = COMPRESSION_NONE; kind <= COMPRESSION_LZ4; kind++) {
		SCOPED(buffer) one = pack(&sample, kind, 1, MiB);
		SCOPED(buffer) other = pack(&sample, kind, 5, 997);

		assert_int_equal(one.size, other.size);
		assert_memory_equal(one.data, other.data, one.size);
		assert_holds(&one, &sample);
	}
}

static void copies_take_no_room_near_their_originals_or_far(void **state)
{
	SCOPED(sample) once = { 0 };
	SCOPED(sample) thrice = { 0 };
	uint64_t seed = 0;

	(void)state;
	for (size_t i = 0; i < 40; i++) {
		size_t size = 5000 + 2500 * i;
		uint8_t *data = add_zeros(&once, size);

		fill(data, size, i % 2 ? 256 : 64, &seed);
		memcpy(add_zeros(&thrice, size), data, size);
		add_copy(&thrice, 2 * i);
	}
	for (size_t i = 0; i < 40; i++)
		add_copy(&thrice, 2 * i);
	SCOPED(buffer) small = pack(&once, COMPRESSION_ZSTD, 2, MiB);
	SCOPED(buffer) image = pack(&thrice, COMPRESSION_ZSTD, 2, MiB);

	assert_in_range(image.size, small.size, small.size + 4096);
	assert_holds(&image, &thrice);
}

static void files_with_one_checksum_keep_their_own_bytes(void **state)
{
	/* Adding the polynomial to a message leaves its CRC as it was. */
	static const uint8_t polynomial[] = { 0x41, 0x06, 0x71, 0xDB, 0x01 };
	SCOPED(sample) sample = { 0 };

	(void)state;
	for (size_t size = 1000; size <= 100000; size *= 100) {
		for (size_t i = 0; i < 20; i++) {
			uint8_t *data = add_zeros(&sample, size);

			fill(data, size, 256, &(uint64_t){ 0 });
			uint32_t before = libdeflate_crc32(0, data, size);

			for (size_t j = 0; j < sizeof(polynomial); j++)
				data[size - 10 - i + j] ^= polynomial[j];
			assert_int_equal(libdeflate_crc32(0, data, size), before);
		}
	}
	SCOPED(buffer) image = pack(&sample, COMPRESSION_NONE, 2, MiB);

	assert_holds(&image, &sample);
}

/* Holes, but for each 5,000th block, which starts with its number. */
static void write_stamped(struct packer *packer, uint64_t blocks)
{
	static const uint8_t zeros[BLOCK];
	struct error err;

	assert_true(packer->start_file(packer, blocks * BLOCK, 0, &err));
	for (uint64_t block = 0; block < blocks; block++) {
		uint64_t stamp = block % 5000 ? 0 : block;

		assert_true(packer->write(packer, &stamp, sizeof(stamp), &err));
		assert_true(packer->write(packer, zeros, BLOCK - sizeof(stamp), &err));
	}
}

static void a_file_whose_block_list_outgrows_memory_reads_back_in_any_order(void **state)
{
	const uint64_t blocks = 16 * GiB / BLOCK + 1500;
	SCOPED(packing) packing = packing_open(COMPRESSION_ZSTD, 2);
	SCOPED(sample) sample = { 0 };
	struct error err;

	(void)state;
	add_name(&sample, blocks * BLOCK);
	write_stamped(packing.packer, blocks);
	SCOPED(buffer) bytes = finish(&packing, &sample.tree.entries);
	AUTO(ranged) *image = ranged_of_memory(bytes.data, bytes.size);
	AUTO(filesystem) *filesystem = squashfs_open(image, &err);

	assert_non_null(filesystem);
	for (uint64_t seed = 0; seed < 2000;) {
		uint64_t block = seeded_below(&seed, blocks / 5000 + 1) * 5000;

		assert_true(range_is(filesystem, "0", block * BLOCK, &block, sizeof(block)));
		assert_true(range_is(filesystem, "0", (block + 1) * BLOCK, &(uint64_t){ 0 }, sizeof(block)));
	}
}

static void a_large_dir_has_every_name_and_no_other(void **state)
{
	SCOPED(sample) sample = { 0 };
	struct error err;

	(void)state;
	for (size_t i = 0; i < 40000; i++)
		add_name(&sample, 0);
	SCOPED(buffer) bytes = pack(&sample, COMPRESSION_ZSTD, 1, 1);
	AUTO(ranged) *image = ranged_of_memory(bytes.data, bytes.size);
	AUTO(filesystem) *filesystem = squashfs_open(image, &err);
	SCOPED(node_list) nodes = { 0 };

	assert_non_null(filesystem);
	const struct node *root =
		filesystem_add(filesystem, filesystem->root, &(struct node){ .path = "" }, &nodes, &err);

	assert_true(root && filesystem_walk(filesystem, root, true, &nodes, &err));
	assert_int_equal(nodes.count, 40001);
	for (size_t i = 1; i < nodes.count; i += 3) {
		AUTO_FREE char *absent = string_format("%s!", nodes.items[i]->path);
		bool found;
		uint64_t id;

		assert_true(filesystem->find(filesystem, root->id, nodes.items[i]->path, &id, &found, &err) && found);
		assert_int_equal(id, nodes.items[i]->id);
		assert_true(filesystem->find(filesystem, root->id, absent, &id, &found, &err) && !found);
	}
}

static void an_image_cut_anywhere_before_its_padding_is_refused(void **state)
{
	SCOPED(sample) sample = mixed_sample(2, 10);
	SCOPED(buffer) bytes = pack(&sample, COMPRESSION_LZ4, 1, MiB);
	struct error err;

	(void)state;
	for (size_t size = 0; size + 4096 <= bytes.size; size += 61) {
		AUTO(ranged) *image = ranged_of_memory(bytes.data, size);

		assert_null(squashfs_open(image, &err));
		assert_int_equal(err.kind, ERROR_DAMAGED);
	}
}

static void content_of_another_size_than_stated_is_refused(void **state)
{
	SCOPED(packing) longer = packing_open(COMPRESSION_ZSTD, 1);
	SCOPED(packing) shorter = packing_open(COMPRESSION_ZSTD, 1);
	struct error err;

	(void)state;
	assert_true(longer.packer->start_file(longer.packer, 2, 0, &err));
	assert_false(longer.packer->write(longer.packer, "abc", 3, &err));
	assert_true(shorter.packer->start_file(shorter.packer, 2, 0, &err));
	assert_false(shorter.packer->start_file(shorter.packer, 2, 0, &err));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_and_write_sizes_leave_no_trace_and_any_range_reads_back),
		cmocka_unit_test(copies_take_no_room_near_their_originals_or_far),
		cmocka_unit_test(files_with_one_checksum_keep_their_own_bytes),
		cmocka_unit_test(a_file_whose_block_list_outgrows_memory_reads_back_in_any_order),
		cmocka_unit_test(a_large_dir_has_every_name_and_no_other),
		cmocka_unit_test(an_image_cut_anywhere_before_its_padding_is_refused),
		cmocka_unit_test(content_of_another_size_than_stated_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
