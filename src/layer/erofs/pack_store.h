/*
 * This writes the content of files into the EROFS packer's image, one segment at a time and in order of arrival. It
 * records where each file went, and stores duplicates once. It borrows the descriptor. Only one thread may use it at a
 * time.
 */
#pragma once

#include "databake/io/compress.h"
#include "index_write.h"
#include "originals.h"
#include "spill.h"

/* A layer's listing fetches the inline tails too. Two of this size share a block with their inodes; longer ones are
 * padded. */
#define LAYER_TAIL_LIMIT (PACK_BLOCK / 2 - sizeof(struct erofs_long_inode))

#define NO_FILE UINT32_MAX

/* A run of one file's content. No extent crosses its end. */
struct segment {
	uint32_t file; /* NO_FILE for the packed inode */
	bool first, last;
	size_t size, capacity;
	struct clusters clusters; /* that have replaced the content, unless the image is not compressed */
	char data[];
};

/* Where a file's content went. */
struct placement {
	uint64_t offset; /* in the spill, of its index or inline tail; or of a fragment in the packed inode */
	uint32_t block, blocks;
	uint8_t layout; /* EROFS_LAYOUT_FULL_INDEX stands for a fragment */
};

struct packed_content {
	int fd;
	struct compression setting;
	uint64_t end;
	struct {
		struct placement *items;
		size_t count, capacity;
	} files;
	struct spill spill;
	struct index_writer fragments; /* of the packed inode */
	struct index_writer index;     /* of the current file */
	struct sha256 fingerprint;     /* of the current file: its clusters' sizes and some samples */
	struct originals fingerprints;
};

enum erofs_codec erofs_codec_of(struct compression setting);

void packed_content_start(struct packed_content *content, int fd, struct compression setting);
/* Its file has a placement already. No other segment comes between those of one file, but in the packed inode. */
bool packed_content_add(struct packed_content *content, const struct segment *segment, struct error *err);
/* Makes the file writable up to `end`, if an image can be that large. */
bool packed_content_reserve(struct packed_content *content, uint64_t end, struct error *err);
void packed_content_release(struct packed_content *content);
