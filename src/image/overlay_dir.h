/*
 * A directory table maps inode numbers to the directories of an overlay that are in use. It owns them, and frees each
 * when its last hold is forgotten. A hold fails when the memory budget is spent. Any thread may call.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "databake/base/hash_table.h"
#include "databake/image/overlay.h"

/* Set in the number of every directory but the root. */
#define DIR_BIT (1ULL << 62)

enum part_state {
	PART_KNOWN = 1,
	PART_PRESENT = 2,     /* the layer has the directory */
	PART_HIDES_LOWER = 4, /* the layers below show nothing in it */
};

/* What one layer has of a directory. Threads that find that out at once store the same values, the state last. */
struct dir_part {
	_Atomic uint64_t id;
	atomic_uint state;
	uint32_t layer;
};

struct dir {
	uint64_t number;
	struct dir *parent; /* which it holds; NULL for the root */
	char *path;
	uint64_t holds; /* belongs to the table */
	size_t part_count;
	struct dir_part parts[]; /* the layers whose ranges allow it, from the top down */
};

struct dir_table {
	pthread_mutex_t lock;
	struct dir *root;
	struct hash_table dirs;
	struct budget_share bytes; /* of memory; a directory may have a part for each of thousands of layers */
	int journal;               /* -1, or as for overlay_keep_journal() */
	uint64_t journal_size;
};

void dir_table_init(struct dir_table *table, const struct image *image, struct budget *bytes);
void dir_table_release(struct dir_table *table);
bool dir_table_keep_journal(struct dir_table *table, const struct image *image, int fd, struct error *err);
/* A directory that is held. */
struct dir *dir_table_get(struct dir_table *table, uint64_t number, struct error *err);
/* Holds the directory at `path`, which is directly in `parent`, and gives its number; 0 on failure. */
uint64_t dir_table_hold(struct dir_table *table, const struct image *image, struct dir *parent, const char *path,
			struct error *err);
void dir_table_forget(struct dir_table *table, uint64_t number, uint64_t times);
