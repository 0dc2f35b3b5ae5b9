/*
 * Verified bytes in memory, and those on their way there: a thread claims what it will fetch, and others that want
 * the same wait for it. No lock is held meanwhile. Any thread may call.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "databake/base/error.h"

/* Each has a limit of its own, so that streaming data pushes out neither metadata nor what was read ahead. */
enum shelf {
	SHELF_METADATA,
	SHELF_UNREAD,
	SHELF_SPENT,
	SHELVES
};

enum item_state {
	ITEM_CLAIMED,
	ITEM_READY,
	ITEM_FAILED
};

struct item {
	uint64_t key;
	char *data; /* its claimant's to fill; then constant */
	size_t size;
	bool fetched; /* from the store, for a reader; set by its claimant */

	enum item_state state;
	enum shelf shelf;
	size_t unread;
	unsigned holders;
	bool findable;
	struct error *failure;
	pthread_cond_t settled;
	struct item *chain, *older, *newer;
};

struct resident;
struct resident *resident_new(void);
void resident_free(struct resident *set);

/* The item with that key, held. If there was none, it is new and *claimed: the caller must publish or fail it. */
struct item *resident_take(struct resident *set, uint64_t key, bool *claimed);
/* The same, but NULL unless it is claimed. */
struct item *resident_claim(struct resident *set, uint64_t key);
/* Gives a claimed item room for its data. */
void resident_allocate(struct resident *set, struct item *item, size_t size);
void resident_publish(struct resident *set, struct item *const *items, size_t count, enum shelf shelf);
/* Waiters get the error, and the next to ask claims it anew. */
void resident_fail(struct resident *set, struct item *item, const struct error *err);
bool resident_wait(struct resident *set, struct item *item, struct error *err);
/* Lets go of an item, after reading that much of it. Returns how many of those bytes had to be fetched for this. */
size_t resident_release(struct resident *set, struct item *item, size_t bytes_read);
