/*
 * A folder table maps inode numbers to the folders of an overlay that are in use. It owns them, and frees each when its
 * last hold is forgotten. A hold fails when the memory budget is spent. Any thread may call.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "databake/base/hash_table.h"
#include "databake/image/overlay.h"

/* Set in the number of every folder but the root. */
#define FOLDER_BIT (1ULL << 62)

enum part_state {
	PART_KNOWN = 1,
	PART_PRESENT = 2,     /* the layer has the folder */
	PART_HIDES_LOWER = 4, /* the layers below show nothing in it */
};

/* What one layer has of a folder. Threads that find that out at once store the same values, the state last. */
struct folder_part {
	_Atomic uint64_t id;
	atomic_uint state;
	uint32_t layer;
};

struct folder {
	uint64_t number;
	struct folder *parent; /* which it holds; NULL for the root */
	char *path;
	uint64_t holds; /* belongs to the table */
	size_t part_count;
	struct folder_part parts[]; /* the layers whose ranges allow it, from the top down */
};

struct folder_table {
	pthread_mutex_t lock;
	struct folder *root;
	struct hash_table folders;
	struct budget_share bytes; /* of memory for folders, each of which may have a part for thousands of layers */
};

void folder_table_init(struct folder_table *table, const struct image *image, struct budget *bytes);
void folder_table_release(struct folder_table *table);
/* A folder that is held. */
struct folder *folder_table_get(struct folder_table *table, uint64_t number, struct error *err);
/* Holds the folder at `path`, which is directly in `parent`, and gives its number; 0 past the limit. */
uint64_t folder_table_hold(struct folder_table *table, const struct image *image, struct folder *parent,
			   const char *path, struct error *err);
void folder_table_forget(struct folder_table *table, uint64_t number, uint64_t times);
