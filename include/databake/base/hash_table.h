/*
 * A hash table of small items of one size, which it stores by value. An item is usually a pointer, or a 4-byte index
 * into the caller's own array. The table stores no keys: it calls `key_of` to get an item's key, which must not change
 * while the item is in the table. Nothing here can fail. Only one thread may use a table at a time.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_key {
	const void *data;
	size_t size;
};
/* The bytes of a variable or field, which must have no padding. */
#define HASH_KEY(value) ((struct hash_key){ &(value), sizeof(value) })

struct hash_table {
	size_t item_size;
	struct hash_key (*key_of)(const void *context, const void *item);
	const void *context;
	size_t count, capacity;
	char *items;
	uint8_t *tags;
};
/* An empty table whose items are of `type`. */
#define HASH_TABLE(type, key_of, context) ((struct hash_table){ sizeof(type), key_of, context })
/* The same for items that are their own keys. */
#define HASH_SET(type) HASH_TABLE(type, NULL, NULL)

/* Returns the stored item, or NULL. The pointer is valid until the next addition or removal. */
void *hash_table_find(const struct hash_table *table, struct hash_key key);
/* Several items may have one key. Returns the next of them after `found`, or NULL. */
void *hash_table_find_next(const struct hash_table *table, const void *found);
/* Allocates space for `count` items in all, so that adding them moves nothing. */
void hash_table_reserve(struct hash_table *table, size_t count);
/* Stores a copy of *item. */
void hash_table_add(struct hash_table *table, const void *item);
/* Removes the item that hash_table_find() would return, if there is one. */
void hash_table_remove(struct hash_table *table, struct hash_key key);
/* Returns each stored item once, in no useful order, and then NULL. *position starts as 0. */
void *hash_table_next(const struct hash_table *table, size_t *position);
/* Leaves the table empty and ready for use. */
void hash_table_release(struct hash_table *table);
