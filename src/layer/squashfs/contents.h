/*
 * This writes the data area of a SquashFS image. It records where each file's bytes went, and stores duplicates once.
 * It borrows the descriptor. Only one thread may use it at a time.
 */
#pragma once

#include "databake/base/buffer.h"
#include "databake/base/hash_table.h"
#include "databake/layer/packer.h"
#include "format.h"

/* A shuffled read decompresses a whole block for one sample. docs/format-squashfs.md has the trade. */
#define DATA_BLOCK_BITS 15
#define DATA_BLOCK_SIZE (1U << DATA_BLOCK_BITS)

/* A smaller file lies in a fragment. Any other has blocks of its own, its tail included: that saves a lookup. */
#define OWN_BLOCK_MIN (DATA_BLOCK_SIZE * 3 / 4)

struct stored_file {
	uint64_t size;
	uint32_t checksum; /* only picks the files that are worth comparing */
	uint32_t holes;
	union {
		uint64_t start;
		struct {
			uint32_t fragment, fragment_offset;
		};
	};
	uint64_t list : 63; /* of its blocks' words: a position in `words`, or else in the image */
	uint64_t list_in_image : 1;
};

struct stored_fragment {
	uint64_t start;
	uint32_t word;
};

/* Set `fd` and `end`, and zero the rest. It must not move. */
struct contents {
	int fd;
	uint64_t end;
	struct {
		struct stored_file *items;
		size_t count, capacity;
	} files;
	struct {
		struct stored_fragment *items;
		size_t count, capacity;
	} fragments;
	struct buffer words;
	uint8_t window[4096];        /* the latest words, on their way to a list */
	struct hash_table originals; /* of the numbers of files that are no copies */
	const uint8_t *unwritten;    /* the bytes before `end` */
	size_t unwritten_size;
};

static inline uint64_t stored_block_count(const struct stored_file *file)
{
	return file->size < OWN_BLOCK_MIN ? 0 : (file->size + DATA_BLOCK_SIZE - 1) >> DATA_BLOCK_BITS;
}

/* Borrows the data until contents_flush(). */
bool contents_append(struct contents *contents, const uint8_t *data, size_t size, struct error *err);
bool contents_flush(struct contents *contents, struct error *err);

/* A file's blocks are appended between these two. If an earlier file has the same, they are taken back. */
bool contents_begin_blocks(struct contents *contents, struct stored_file *file, struct error *err);
bool contents_end_blocks(struct contents *contents, uint32_t number, struct error *err);
bool contents_note_block(struct contents *contents, struct stored_file *file, uint64_t block, uint32_t word,
			 struct error *err);
/* `offset` and `size` are in bytes. */
bool contents_read_list(const struct contents *contents, const struct stored_file *file, void *data, size_t size,
			uint64_t offset, struct error *err);

typedef bool content_comparer(void *context, const struct stored_file *earlier, const struct stored_file *file,
			      bool *same, struct error *err);
/* Makes the file a copy of an earlier one that `compare` finds the same, or else remembers it for later ones. */
bool contents_share(struct contents *contents, uint32_t number, content_comparer *compare, void *context, bool *shared,
		    struct error *err);

void contents_release(struct contents *contents);
