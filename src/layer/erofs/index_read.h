/*
 * This reads the index of a compressed EROFS file, to find the extent that holds an offset. format.h explains its marks
 * and packs. A fault in the index is ERROR_DAMAGED. Only one thread may use it at a time.
 */
#pragma once

#include "inode.h"

enum extent_kind {
	EXTENT_PLAIN,
	EXTENT_COMPRESSED,
	EXTENT_FRAGMENT,
};

struct extent {
	enum extent_kind kind;
	uint64_t start, end; /* in the file */
	uint64_t position;   /* of its cluster in the image, or of a fragment in the packed inode */
	size_t stored;       /* the size of the cluster */
	size_t rotation;     /* where in a plain cluster the content starts; it wraps around */
	unsigned codec;
	bool partial; /* the cluster may give more than the extent */
};

struct index_reader {
	const struct erofs *erofs;
	const struct inode *inode;
	struct erofs_index_header header;
	unsigned options, mark_bits;
	uint64_t start, mark_count;
	struct extent fragment; /* empty if the file has none */
	uint64_t window_start, window_size;
	uint8_t window[1024];
};

/* Borrows both. There is nothing to release. */
bool index_open(struct index_reader *index, const struct erofs *erofs, const struct inode *inode, struct error *err);
/*
 * The extent holds `offset`, which is in the file. Unless it is a fragment, its sizes are within the kernel's limits.
 */
bool index_find(struct index_reader *index, uint64_t offset, struct extent *extent, struct error *err);
