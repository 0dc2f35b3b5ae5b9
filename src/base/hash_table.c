/*
 * Open addressing with linear probing. Each slot has a tag: 0 if it is free, or else seven bits of the key's hash. A
 * search reads a key only where the tag matches, so the table stays fast when it is seven eighths full.
 */
#include "databake/base/hash_table.h"

#include <string.h>
#include <xxhash.h>

#include "databake/base/memory.h"

#define CAPACITY_MIN 8

static uint64_t hash_of(struct hash_key key)
{
	return XXH3_64bits(key.data, key.size);
}

static uint8_t tag_of(uint64_t hash)
{
	return (uint8_t)(hash >> 56 | 1);
}

static void *item_at(const struct hash_table *table, size_t slot)
{
	return table->items + slot * table->item_size;
}

static struct hash_key key_of(const struct hash_table *table, const void *item)
{
	return table->key_of ? table->key_of(table->context, item) : (struct hash_key){ item, table->item_size };
}

static struct hash_key key_at(const struct hash_table *table, size_t slot)
{
	return key_of(table, item_at(table, slot));
}

static size_t slot_of(const struct hash_table *table, const void *item)
{
	return (size_t)((const char *)item - table->items) / table->item_size;
}

static size_t next_slot(const struct hash_table *table, size_t slot)
{
	return slot + 1 == table->capacity ? 0 : slot + 1;
}

static void *search(const struct hash_table *table, struct hash_key key, uint8_t tag, size_t slot)
{
	for (; table->tags[slot]; slot = next_slot(table, slot)) {
		if (table->tags[slot] != tag)
			continue;
		struct hash_key stored = key_at(table, slot);

		if (stored.size == key.size && memcmp(stored.data, key.data, key.size) == 0)
			return item_at(table, slot);
	}
	return NULL;
}

void *hash_table_find(const struct hash_table *table, struct hash_key key)
{
	uint64_t hash = hash_of(key);

	return table->count ? search(table, key, tag_of(hash), hash % table->capacity) : NULL;
}

void *hash_table_find_next(const struct hash_table *table, const void *found)
{
	size_t slot = slot_of(table, found);

	return search(table, key_at(table, slot), table->tags[slot], next_slot(table, slot));
}

static void insert(struct hash_table *table, const void *item)
{
	uint64_t hash = hash_of(key_of(table, item));
	size_t slot = hash % table->capacity;

	while (table->tags[slot])
		slot = next_slot(table, slot);
	table->tags[slot] = tag_of(hash);
	memcpy(item_at(table, slot), item, table->item_size);
}

static bool has_space(const struct hash_table *table, size_t count)
{
	return count <= table->capacity - table->capacity / 8;
}

void hash_table_reserve(struct hash_table *table, size_t count)
{
	if (has_space(table, count))
		return;
	SCOPED(hash_table) old = *table;
	const void *item;

	table->capacity = MAX(count + count / 7, CAPACITY_MIN);
	table->items = memory_resize(NULL, table->capacity, table->item_size);
	table->tags = memory_zeroed(table->capacity, 1);
	for (size_t position = 0; (item = hash_table_next(&old, &position));)
		insert(table, item);
}

void hash_table_add(struct hash_table *table, const void *item)
{
	if (!has_space(table, table->count + 1))
		hash_table_reserve(table, table->count + table->count / 2 + 1);
	insert(table, item);
	table->count++;
}

static size_t distance(const struct hash_table *table, size_t from, size_t to)
{
	return to >= from ? to - from : to + table->capacity - from;
}

void hash_table_remove(struct hash_table *table, struct hash_key key)
{
	const void *found = hash_table_find(table, key);

	if (!found)
		return;
	size_t hole = slot_of(table, found);

	/* A search stops at a free slot, so each later item whose search passes the hole moves into it. */
	for (size_t slot = next_slot(table, hole); table->tags[slot]; slot = next_slot(table, slot)) {
		size_t home = hash_of(key_at(table, slot)) % table->capacity;

		if (distance(table, home, slot) < distance(table, hole, slot))
			continue;
		memcpy(item_at(table, hole), item_at(table, slot), table->item_size);
		table->tags[hole] = table->tags[slot];
		hole = slot;
	}
	table->tags[hole] = 0;
	table->count--;
}

void *hash_table_next(const struct hash_table *table, size_t *position)
{
	while (*position < table->capacity) {
		size_t slot = (*position)++;

		if (table->tags[slot])
			return item_at(table, slot);
	}
	return NULL;
}

void hash_table_release(struct hash_table *table)
{
	free(table->items);
	free(table->tags);
	*table = (struct hash_table){ table->item_size, table->key_of, table->context };
}
