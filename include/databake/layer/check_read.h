/* The reading side of a check table: its states, fetched by the page and verified against the root. */
#pragma once

#include <pthread.h>

#include "databake/layer/check.h"
#include "databake/layer/checked_blob.h"

#define CHECK_CACHED_PAGES 64
#define STATES_PER_PAGE (CHECK_PAGE / DIGEST_SIZE)

struct check_table {
	struct blob_origin origin;
	struct descriptor blob;
	uint64_t covered;
	uint32_t chunk;

	bool published;        /* the blob ends with the table */
	struct buffer learned; /* otherwise: every state, once the blob has been read */

	struct check_layout layout;
	struct digest root_digest;
	pthread_mutex_t lock; /* guards the rest */
	struct buffer root;   /* with the table's padding; empty until it is needed */
	struct check_page *pages[CHECK_CACHED_PAGES];
};

/* Needs no release when it fails. */
bool check_table_begin(struct check_table *table, const struct layer_info *layer, struct blob_origin origin,
		       struct error *err);
void check_table_release(struct check_table *table);

/* Gives `count` verified states, which the caller keeps within the table, in at most one request after the first. */
bool check_table_states(struct check_table *table, uint64_t first, size_t count, struct digest *states,
			struct error *err);
size_t check_table_chunk_size(const struct check_table *table, uint64_t index);
/* Whether `data` is chunk `index`, given the states on both sides of it. */
bool check_table_verify(const struct check_table *table, uint64_t index, const void *data,
			const struct digest states[2], struct error *err);

/* For a reader that keeps the root and the pages itself. Like the two above, these need no origin and take no lock. */
size_t check_table_page_size(const struct check_table *table, uint64_t number);
bool check_table_verify_root(const struct check_table *table, const void *root, struct error *err);
bool check_table_verify_page(const struct check_table *table, const char *root, uint64_t number, const void *data,
			     struct error *err);

struct reader *check_table_learn(struct check_table *table, struct report *progress, struct error *err);
bool check_table_close_chain(struct check_table *table, struct error *err);
