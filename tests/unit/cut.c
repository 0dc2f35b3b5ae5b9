/* Properties of layer cutting, on seeded lists. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "../../src/bake/cut.h"
#include "../lib/seeded.h"
#include "databake/layer/layer_writer.h"

#define TEN_GB 10000000000ULL

static void fill(struct tree *tree, size_t count, uint64_t least, uint64_t spread, uint64_t seed)
{
	for (size_t i = 0; i < count; i++) {
		char path[64];

		snprintf(path, sizeof(path), "class%02zu/%07zu.jpg", i * 20 / count, i);
		tree_add(tree, &(struct entry){ .path = path, .size = least + seeded_below(&seed, spread) });
	}
}

static uint64_t weight_between(const struct entries *entries, size_t start, size_t end)
{
	uint64_t weight = 0;

	while (start < MIN(end, entries->count))
		weight += cut_weight(entries->items[start++]);
	return weight;
}

static void the_size_grows_until_the_layers_fit_the_budget(void **state)
{
	(void)state;
	for (uint64_t size = 100 * KiB; size < 30 * MiB; size *= 3) {
		SCOPED(tree) tree = { 0 };
		SCOPED(cuts) cuts = { 0 };
		SCOPED(cuts) smaller = { 0 };

		fill(&tree, 20000, size / 2, size, size);
		cut_sorted(&tree.entries, &(struct cut_rule){ 0, TEN_GB, LAYER_BUDGET }, &cuts);
		assert_in_range(cuts.count, 1, LAYER_BUDGET);
		assert_int_equal(cuts.items[cuts.count - 1], 20000);
		for (size_t i = 0; i < cuts.count; i++)
			assert_in_range(weight_between(&tree.entries, i ? cuts.items[i - 1] : 0, cuts.items[i]), 1,
					cuts.size);
		cut_sorted(&tree.entries, &(struct cut_rule){ cuts.size / 2, TEN_GB, LAYER_BUDGET }, &smaller);
		assert_true(cuts.size == MIN_LAYER_SIZE || smaller.count > LAYER_BUDGET);
	}
}

static void a_terabyte_fits_the_budget(void **state)
{
	SCOPED(tree) tree = { 0 };
	SCOPED(cuts) cuts = { 0 };

	(void)state;
	fill(&tree, 2000, 400000000, 200000000, 1);
	cut_sorted(&tree.entries, &(struct cut_rule){ 0, TEN_GB, LAYER_BUDGET }, &cuts);
	assert_in_range(cuts.count, 100, LAYER_BUDGET);
}

/* The bytes of the layers in `after` that `before` does not have. `after` lacks the entry at `gone`. */
static uint64_t resent(const struct entries *entries, const struct cuts *before, const struct cuts *after, size_t gone)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < after->count; i++) {
		size_t start = i ? after->items[i - 1] : 0, end = after->items[i], shift = start >= gone;
		bool kept = false;

		for (size_t j = 0; j < before->count && (end <= gone || start >= gone); j++)
			kept |= (j ? before->items[j - 1] : 0) == start + shift && before->items[j] == end + shift;
		bytes += kept ? 0 : weight_between(entries, start, end);
	}
	return bytes;
}

static void removing_any_file_changes_under_a_tenth(void **state)
{
	const struct cut_rule rule = { 0, TEN_GB, LAYER_BUDGET };
	SCOPED(tree) tree = { 0 };
	SCOPED(cuts) before = { 0 };
	uint64_t seed = 7;

	(void)state;
	fill(&tree, 20000, 90000, 40000, 3);
	cut_sorted(&tree.entries, &rule, &before);
	/* The hardest cases are the files at which a layer starts. */
	for (size_t trial = 0; trial + 1 < before.count + 20; trial++) {
		size_t gone = trial + 1 < before.count ? before.items[trial] : seeded_below(&seed, 20000);
		SCOPED(entries) rest = { 0 };
		SCOPED(cuts) after = { 0 };

		for (size_t i = 0; i < tree.entries.count; i++)
			if (i != gone)
				LIST_PUSH(&rest, tree.entries.items[i]);
		cut_sorted(&rest, &rule, &after);
		assert_in_range(resent(&rest, &before, &after, gone), 0, weight_between(&rest, 0, rest.count) / 10);
	}
}

static void random_path(char *path, size_t number, uint64_t *seed)
{
	size_t longest = 1 + seeded_below(seed, 250), at = 0;

	for (uint64_t depth = seeded_below(seed, 3) ? seeded_below(seed, 3) : seeded_below(seed, 14); depth; depth--) {
		size_t length = 1 + seeded_below(seed, longest);

		memset(path + at, 'a' + (int)seeded_below(seed, 3), length);
		at += length;
		path[at++] = '/';
	}
	snprintf(path + at, 256, "%0*zu", (int)longest, number);
}

static void a_blob_never_passes_the_cost_of_its_members(void **state)
{
	(void)state;
	for (uint64_t trial = 0, seed = 0; trial < 2000; trial++) {
		size_t count = 1 + seeded_below(&seed, trial % 2 ? 3 : 200);
		uint64_t cost = LAYER_BASE_COST;
		SCOPED(tree) tree = { 0 };
		AUTO(layer_writer) *writer = NULL;

		for (size_t i = 0; i < count; i++) {
			char path[4096];
			struct entry entry = { .path = path, .type = (uint8_t)seeded_below(&seed, 3) };

			random_path(path, i, &seed);
			entry.target = entry.type == ENTRY_SYMLINK ? path : NULL;
			entry.size =
				entry.type == ENTRY_FILE ? seeded_below(&seed, 1ULL << seeded_below(&seed, 34)) : 0;
			cost += layer_member_cost(tree_add(&tree, &entry));
		}
		writer = layer_writer_open(tree.entries.items, count, NULL);
		assert_in_range(layer_writer_info(writer)->blob.size, 1, cost);
	}
}

static void streams_start_small_and_still_hold_half_a_terabyte(void **state)
{
	uint64_t total = 0;

	(void)state;
	for (size_t i = 0; i < LAYER_BUDGET; i++) {
		uint64_t size = MIN(cut_stream_size(MIN_LAYER_SIZE, i), TEN_GB);

		assert_true(total >= 3 * GiB || size <= 128 * MiB);
		total += size;
	}
	assert_true(total >= 500000000000ULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_size_grows_until_the_layers_fit_the_budget),
		cmocka_unit_test(a_terabyte_fits_the_budget),
		cmocka_unit_test(removing_any_file_changes_under_a_tenth),
		cmocka_unit_test(a_blob_never_passes_the_cost_of_its_members),
		cmocka_unit_test(streams_start_small_and_still_hold_half_a_terabyte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
