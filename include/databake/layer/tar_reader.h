/*
 * This reads a tar layer through libarchive, and treats whiteouts and repeated members as container runtimes do. Only
 * one thread may use a reader at a time.
 */
#pragma once

#include "databake/io/reader.h"
#include "databake/layer/node.h"

/* Undoes gzip or zstd, judged by content, and passes anything else through. Borrows `input`. */
struct reader *tar_decompress(struct reader *input, struct error *err);

struct tar_reader;

/* Borrowed until the next member is read. */
struct tar_member {
	/*
	 * Its `id` counts members from 1, and its `offset` counts bytes of the input. A whiteout comes under the path
	 * that it removes, and an opaque marker as the directory that holds it.
	 */
	struct node node;
	const char *hard_link; /* the clean path of the earlier member that it repeats, or NULL */
	struct reader *content;
};

/* Borrows `input`, which is not compressed. */
struct tar_reader *tar_reader_open(struct reader *input, struct error *err);
/* Gives 1 for a member, 0 at the end of the archive, or -1. A path that leaves the root is ERROR_DAMAGED. */
int tar_reader_next(struct tar_reader *tar, struct tar_member *member, struct error *err);
void tar_reader_close(struct tar_reader *tar);
DEFINE_AUTO(tar_reader, tar_reader_close)

/* What to do on the one pass over a tar layer, besides listing it. Starts zeroed. */
struct tar_scan {
	bool hash_files; /* sets each file's sha256; excludes `visit` */
	bool (*visit)(void *context, const struct node *file, struct reader *content, struct error *err);
	void *context;
	struct digest *diff_id; /* receives the digest of the uncompressed bytes */
};

/*
 * Reads a blob to its end, and fills an empty listing with what unpacking it leaves: in path order, one node for each
 * path, with the root and every implied directory.
 */
bool tar_list(struct reader *blob, uint64_t blob_size, uint32_t layer, const struct tar_scan *scan,
	      struct node_list *into, struct error *err);
/* Reads to the end, and gives the digest that `hash_files` would. */
bool hash_content(struct reader *content, struct digest *digest, struct error *err);
