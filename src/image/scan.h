/*
 * A scan reads and verifies every byte of an image's layers once, on all cores, for `verify` and `pull`. It can hand
 * the files to a sink as it goes.
 *
 * The caller owns the scan, runs it from one thread, and releases it. It borrows the image and the sink. Damage is an
 * error, or is added to `problems` if there is that list.
 */
#pragma once

#include <pthread.h>

#include "databake/image/dataset.h"

/* The unit of parallel work. A larger file may reach a sink in parts, in any order. */
#define SCAN_PIECE (16 * MiB)

/* Called from many threads, but for prepare(). */
struct scan_sink {
	const char *phase;
	/* A file of a tar layer, before it is known whether a later member or layer hides it. */
	bool (*stage)(struct scan_sink *self, const struct node *file, struct reader *content, struct error *err);
	/* After all staging and before any writing. `tree` lasts as long as the scan. */
	bool (*prepare)(struct scan_sink *self, const struct node_list *tree, struct error *err);
	/* The next `length` bytes of `content` belong at `offset` of a file in the tree that was not staged. */
	bool (*write)(struct scan_sink *self, const struct node *file, uint64_t offset, uint64_t length,
		      struct reader *content, struct error *err);
	/* Asks for one call at a time: layers are then staged from the top down, and a file's parts come in order. */
	bool in_order;
};

struct scanned_layer {
	const struct node_list *nodes; /* NULL if it is not a layer of files, or is damaged */
	struct digest diff_id;
	bool damaged;

	struct node_list files; /* the rest is the scan's own */
	_Atomic bool *in_tar;   /* for each of `nodes`, where the blob is a tar too */
	struct digest *digests; /* for each of `files` */
};

/* Starts zeroed, but for the first five. */
struct scan {
	struct image *image;
	struct report *report;
	struct scan_sink *sink;   /* may be NULL */
	struct strings *problems; /* receives damage; if NULL, damage is an error */
	bool hash_files;          /* sets each file's sha256; excludes a sink */

	struct scanned_layer *layers;
	bool has_tree; /* every layer was listed */
	struct node_list tree;
	struct dataset_totals totals;
	pthread_mutex_t lock; /* guards `problems` and `damaged` while the scan runs */
};

bool scan_run(struct scan *scan, struct error *err);
/* Also checks the image's manifest, config and index. */
bool scan_run_checked(struct scan *scan, struct error *err);
/* Compares what a manifest with the scan's layers and its config say with what the scan found. */
bool scan_check_manifest(const struct scan *scan, const struct document *manifest, const json_t *config,
			 struct error *err);
/* The same for the counts of a manifest or an index. */
bool scan_check_counts(const struct scan *scan, const struct document *document, struct error *err);
/* Whether a layer has the same members and content in two scans that hashed their files. */
bool scan_check_sibling(const struct scan *scan, const struct scan *sibling, size_t layer, struct error *err);
void scan_release(struct scan *scan);

/* Whether an error is a fault of the image, and not of the way to it. If so, adds it to `problems` unless NULL. */
bool scan_note_problem(struct strings *problems, const struct error *err);

/* Between the scan's files. */

struct piece {
	enum piece_kind {
		PIECE_MEMBERS, /* tar members from `start`, up to `file` or else to the end of the archive */
		PIECE_RANGE,   /* bytes from `start`: the content of `file` as far as that goes, or of no file */
		PIECE_FILES,   /* the layer's `files` from number `start`, read through its filesystem */
		PIECE_PACKED,  /* all of a packed layer, and its files */
		PIECE_CHAIN,   /* the check table */
	} kind;
	size_t layer;
	uint64_t start, end;
	const struct node *file;
};

struct pieces {
	struct piece *items;
	size_t count, capacity;
};
bool scan_plan_layer(struct scan *scan, size_t layer, struct pieces *pieces, struct error *err);
bool scan_read_piece(struct scan *scan, const struct piece *piece, struct error *err);
/* Whether the tar had all that the filesystem has, and the annotations and the path index are true. */
bool scan_check_layer(const struct scan *scan, size_t layer, struct error *err);
