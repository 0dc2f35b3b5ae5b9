/* The hash table against a plain array, over seeded additions and removals. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "../lib/seeded.h"
#include "databake/base/hash_table.h"
#include "databake/base/memory.h"

#define ITEMS_MAX 3000

/* Item i has the key i % keys, written in decimal, so keys differ in length and some are the start of others. */
struct model {
	uint32_t items, keys;
	char names[ITEMS_MAX][12];
	bool present[ITEMS_MAX];
};

static struct hash_key name_of(const void *context, const void *item)
{
	const char *name = ((const struct model *)context)->names[*(const uint32_t *)item];

	return (struct hash_key){ name, strlen(name) };
}

static void assert_key_agrees(const struct hash_table *table, const struct model *model, uint32_t key)
{
	size_t expected = 0, found = 0;

	for (uint32_t i = key; i < model->items; i += model->keys)
		expected += model->present[i];
	for (const uint32_t *item = hash_table_find(table, name_of(model, &key)); item;
	     item = hash_table_find_next(table, item)) {
		assert_int_equal(*item % model->keys, key);
		assert_true(model->present[*item]);
		found++;
	}
	assert_int_equal(found, expected);
}

static void assert_all_agree(const struct hash_table *table, const struct model *model)
{
	bool listed[ITEMS_MAX] = { 0 };
	const uint32_t *item;
	size_t count = 0;

	for (size_t position = 0; (item = hash_table_next(table, &position)); count++) {
		assert_false(listed[*item]);
		listed[*item] = true;
	}
	assert_int_equal(count, table->count);
	assert_memory_equal(listed, model->present, sizeof(listed));
	for (uint32_t key = 0; key < model->keys; key++)
		assert_key_agrees(table, model, key);
}

static void change_at_random(struct hash_table *table, struct model *model, uint64_t *seed)
{
	uint32_t item = (uint32_t)seeded_below(seed, model->items);

	if (seeded_below(seed, 3) == 0) {
		const uint32_t *first = hash_table_find(table, name_of(model, &item));

		if (first)
			model->present[*first] = false;
		hash_table_remove(table, name_of(model, &item));
	} else if (!model->present[item]) {
		model->present[item] = true;
		hash_table_add(table, &item);
	}
	assert_key_agrees(table, model, item % model->keys);
}

static void it_holds_what_was_added_and_not_removed(void **state)
{
	(void)state;
	for (uint64_t round = 0; round < 200; round++) {
		AUTO_FREE struct model *model = NEW(struct model);
		SCOPED(hash_table) table = HASH_TABLE(uint32_t, name_of, model);
		uint64_t seed = round << 32;

		/* In a small table, most runs of used slots wrap around its end. */
		model->items = 1 + (uint32_t)seeded_below(&seed, round % 10 ? 40 : ITEMS_MAX);
		model->keys = round % 3 ? model->items : model->items / 4 + 1;
		for (uint32_t i = 0; i < model->items; i++)
			snprintf(model->names[i], sizeof(model->names[i]), "%u", i % model->keys);
		if (round % 2)
			hash_table_reserve(&table, model->items / 2);
		for (uint32_t step = 0; step < 20 * model->items; step++) {
			if (step % model->items == 0)
				assert_all_agree(&table, model);
			change_at_random(&table, model, &seed);
		}
		hash_table_release(&table);
		memset(model->present, 0, sizeof(model->present));
		change_at_random(&table, model, &seed);
		assert_all_agree(&table, model);
	}
}

static void an_index_takes_under_nine_bytes(void **state)
{
	SCOPED(hash_table) table = HASH_SET(uint32_t);

	(void)state;
	for (uint32_t i = 0; i < 100000; i++) {
		assert_null(hash_table_find(&table, HASH_KEY(i)));
		hash_table_add(&table, &i);
		assert_non_null(hash_table_find(&table, HASH_KEY(i)));
		assert_true(i < 100 || table.capacity * (sizeof(i) + sizeof(*table.tags)) < 9 * table.count);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_holds_what_was_added_and_not_removed),
		cmocka_unit_test(an_index_takes_under_nine_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
