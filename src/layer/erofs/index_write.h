/*
 * This encodes the compact index of a compressed EROFS file as its clusters arrive. format.h explains its marks and
 * packs. Nothing here can fail. Only one thread may use it at a time.
 */
#pragma once

#include "cluster.h"
#include "databake/base/buffer.h"
#include "format.h"

/* The header follows an inode, so this many marks come before the first dense pack. */
#define INDEX_LEADING_MARKS 6U

struct index_mark {
	enum erofs_mark_type type;
	uint32_t value, last_value; /* the latter if it ends its pack */
	uint32_t base;              /* of the pack, if it starts one */
};

/* Starts zeroed. The owner may empty `out` at any time, and releases it. */
struct index_writer {
	struct buffer out;
	uint64_t size, marks; /* so far */
	uint32_t blocks, next_block;
	bool compressed; /* is any cluster? */
	struct index_mark pending[EROFS_DENSE_PACK_MARKS];
	unsigned pending_count;
};

/* Forgets all of the last file. */
void index_start(struct index_writer *index, enum erofs_codec codec);
/* Their blocks start at `block`. That follows the last call's, unless they start a pack. */
void index_add(struct index_writer *index, const struct clusters *clusters, uint32_t block);
void index_finish(struct index_writer *index);
/* With the header, for content of this size. */
uint64_t index_size(uint64_t size);
