/*
 * These functions verify bytes against a blob's check table, which has three levels: the manifest vouches for the root,
 * the root for each page, and the SHA-256 states in the pages for each chunk. They do no I/O.
 *
 * A mismatch is ERROR_DAMAGED. Any thread may call, except while a table is being learned.
 */
#pragma once

#include "databake/base/report.h"
#include "databake/io/reader.h"
#include "databake/layer/check.h"

#define STATES_PER_PAGE (CHECK_PAGE / DIGEST_SIZE)
/* The distance between the states that check_table_verify() can record inside a chunk. */
#define CHECK_STEP 2048

struct check_table {
	struct descriptor blob;
	uint64_t covered;
	uint32_t chunk;

	bool absent;           /* The blob is a file with no digest, so any bytes pass. */
	bool published;        /* The blob ends with the table. */
	struct buffer learned; /* Otherwise this has every state, once the blob has been read. Its owner releases it. */

	struct check_layout layout;
	struct digest root_digest;
};

bool check_table_begin(struct check_table *table, const struct layer_info *layer, struct error *err);
bool check_table_damaged(struct error *err, const char *cause);
size_t check_table_page_size(const struct check_table *table, uint64_t number);

bool check_table_verify_root(const struct check_table *table, const void *root, struct error *err);
bool check_table_verify_page(const struct check_table *table, const void *root, uint64_t number, const void *data,
			     struct error *err);
/*
 * Verifies a range, given the states on both sides of it. Unless `steps` is NULL, it receives the state before every
 * CHECK_STEP bytes, and the one at the end.
 */
bool check_table_verify(const struct check_table *table, struct byte_range range, const void *data,
			const struct digest *before, const struct digest *after, struct digest *steps,
			struct error *err);

/*
 * Verifies one or two chunks from `index` on, given the states around them. Two take little longer than one. Returns
 * how many are sound before the first that is not, which *err then describes.
 */
size_t check_table_verify_chunks(const struct check_table *table, uint64_t index, const void *const *data, size_t count,
				 const struct digest *states, struct error *err);

/* Takes `input`, the whole blob, and gives its bytes. The end is reported only if the digest matches. */
struct reader *check_table_learn(struct check_table *table, struct reader *input, struct report *progress);
