#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../lib/memory_blob.h"

/* More chunks than the cache holds, and more pages than come with the root. */
#define LARGE (80 * MiB + LAYER_BLOCK)

static void expect_bytes(const uint8_t *data, uint64_t offset, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (data[i] != memory_blob_byte(offset + i))
			fail_msg("wrong byte at %zu", (size_t)offset + i);
}

static void read_random_ranges(struct checked_blob *blob, uint64_t size)
{
	AUTO_FREE uint8_t *data = memory_zeroed(1, 4 * CHECK_CHUNK);
	struct error err;

	for (uint64_t round = 0; round < 300; round++) {
		uint64_t random = hash64(&round, sizeof(round));
		size_t length = MIN(size, (random >> 40) % (4 * CHECK_CHUNK));
		uint64_t offset = round % 10 ? random % (size - length + 1) : size - length;
		AUTO(reader) *stream = checked_blob_read(blob, offset, length, &err);

		assert_int_equal(reader_fill(stream, data, 4 * CHECK_CHUNK, &err), length);
		expect_bytes(data, offset, length);
		assert_true(ranged_read(checked_blob_ranged(blob), data, length / 2, offset + length / 2, &err));
		expect_bytes(data, offset + length / 2, length / 2);
	}
}

static void any_range_gives_its_bytes(void **state)
{
	const size_t sizes[] = { LAYER_BLOCK, CHECK_CHUNK, 127 * CHECK_CHUNK, 128 * CHECK_CHUNK, LARGE };
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		SCOPED(memory_blob) stored = memory_blob_of(sizes[i], true);
		AUTO(checked_blob) *blob = memory_blob_open(&stored, &err);

		read_random_ranges(blob, sizes[i]);
		assert_true(checked_blob_close_chain(blob, &err));
		assert_null(checked_blob_read(blob, sizes[i], 1, &err));
	}
}

static void a_blob_without_a_table_is_checked_against_its_first_reading(void **state)
{
	const size_t sizes[] = { 1, 64, CHECK_CHUNK, CHECK_CHUNK + 1, 1000003 };
	struct error err;
	uint8_t byte;

	(void)state;
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		SCOPED(memory_blob) stored = memory_blob_of(sizes[i], false);
		AUTO(checked_blob) *blob = memory_blob_open(&stored, &err);
		AUTO(reader) *whole = checked_blob_learn(blob, NULL, &err);

		assert_false(ranged_read(checked_blob_ranged(blob), &byte, 1, 0, &err));
		assert_true(reader_drain(whole, &err));
		read_random_ranges(blob, sizes[i]);
		stored.bytes.data[sizes[i] - 1] ^= 1;
		checked_blob_drop_cache(blob);
		assert_false(ranged_read(checked_blob_ranged(blob), &byte, 1, sizes[i] - 1, &err));
		assert_int_equal(err.kind, ERROR_DAMAGED);
	}
}

static void small_sequential_reads_share_requests(void **state)
{
	SCOPED(memory_blob) stored = memory_blob_of(16 * MiB, true);
	struct error err;
	AUTO(checked_blob) *blob = memory_blob_open(&stored, &err);
	uint8_t data[LAYER_BLOCK];

	(void)state;
	for (uint64_t offset = 0; offset < 16 * MiB; offset += sizeof(data))
		assert_true(ranged_read(checked_blob_ranged(blob), data, sizeof(data), offset, &err));
	assert_in_range(stored.requests, 2, 16);
	assert_int_equal(stored.requested_bytes, stored.bytes.size);
}

static void tiny_local_reads_verify_little_more_than_their_bytes(void **state)
{
	const size_t size = 4 * MiB + 100;
	SCOPED(memory_blob) stored = memory_blob_of(size, false);
	struct memory_cache *memory = memory_cache_open((struct memory_limits){ .bytes[LRU_UNREAD] = size / 32 });
	uint8_t data[500];
	struct error err;

	(void)state;
	stored.layer.metadata_offset = size;
	AUTO(checked_blob) *blob = checked_blob_open(
		&stored.layer, (struct blob_origin){ memory_blob_serve, &stored, memory, true }, &err);

	memory_cache_close(memory);
	assert_true(checked_blob_ensure_table(blob, NULL, &err));
	stored.requested_bytes = 0;
	for (uint64_t round = 0; round < 4000; round++) {
		uint64_t offset = hash64(&round, sizeof(round)) % (size - sizeof(data));

		assert_true(ranged_read(checked_blob_ranged(blob), data, sizeof(data), offset, &err));
		expect_bytes(data, offset, sizeof(data));
	}
	assert_in_range(stored.requested_bytes, size, size + 4 * KiB * 4000);
	stored.bytes.data[MiB + 1000] ^= 1;
	assert_false(ranged_read(checked_blob_ranged(blob), data, 1, MiB, &err));
	assert_int_equal(err.kind, ERROR_DAMAGED);
}

static void a_flipped_bit_anywhere_is_noticed(void **state)
{
	const size_t covered = 2 * CHECK_CHUNK + LAYER_BLOCK;
	SCOPED(memory_blob) stored = memory_blob_of(covered, true);
	struct error err;

	(void)state;
	for (size_t at = 0; at < stored.bytes.size; at += at < covered ? LAYER_BLOCK : 1) {
		AUTO(checked_blob) *blob = memory_blob_open(&stored, &err);
		AUTO(reader) *all = checked_blob_read(blob, 0, covered, &err);

		stored.bytes.data[at] ^= 1;
		assert_false(reader_drain(all, &err) && checked_blob_close_chain(blob, &err));
		assert_int_equal(err.kind, ERROR_DAMAGED);
		stored.bytes.data[at] ^= 1;
	}
}

static void a_sound_table_of_another_blob_does_not_close_the_chain(void **state)
{
	SCOPED(memory_blob) stored = memory_blob_of(CHECK_CHUNK, true);
	struct error err;

	(void)state;
	stored.layer.blob.digest.bytes[0] ^= 1;
	AUTO(checked_blob) *blob = memory_blob_open(&stored, &err);

	read_random_ranges(blob, CHECK_CHUNK);
	assert_false(checked_blob_close_chain(blob, &err));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_range_gives_its_bytes),
		cmocka_unit_test(a_blob_without_a_table_is_checked_against_its_first_reading),
		cmocka_unit_test(small_sequential_reads_share_requests),
		cmocka_unit_test(tiny_local_reads_verify_little_more_than_their_bytes),
		cmocka_unit_test(a_flipped_bit_anywhere_is_noticed),
		cmocka_unit_test(a_sound_table_of_another_blob_does_not_close_the_chain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
