/* One pass over every byte of an image's layers, on all cores, for `verify` and `pull`. */
#pragma once

#include <pthread.h>

#include "databake/image/dataset.h"

/* The unit of parallel work. A larger file may reach a sink in parts, in any order. */
#define SWEEP_PIECE (16 * MiB)

/* Called from many threads, but for prepare(). */
struct sweep_sink {
	const char *phase;
	/* A file of a tar layer, before it is known whether a later member or layer hides it. */
	bool (*stage)(struct sweep_sink *self, const struct node *file, struct reader *content, struct error *err);
	/* After all staging and before any writing. `tree` lasts as long as the sweep. */
	bool (*prepare)(struct sweep_sink *self, const struct node_list *tree, struct error *err);
	/* The next `length` bytes of `content` belong at `offset` of a file in the tree that was not staged. */
	bool (*write)(struct sweep_sink *self, const struct node *file, uint64_t offset, uint64_t length,
		      struct reader *content, struct error *err);
	/* Asks for one call at a time: layers are then staged from the top down, and a file's parts come in order. */
	bool in_order;
};

struct swept_layer {
	const struct node_list *nodes; /* NULL if it is not a layer of files, or is damaged */
	struct digest diff_id;
	bool damaged;

	struct node_list files; /* the rest is the sweep's own */
	_Atomic bool *in_tar;   /* for each of `nodes`, where the blob is a tar too */
	struct digest *digests; /* for each of `files` */
};

/* Starts zeroed, but for the first five. */
struct sweep {
	struct image *image;
	struct report *report;
	struct sweep_sink *sink;  /* may be NULL */
	struct strings *problems; /* receives damage; if NULL, damage is an error */
	bool hash_files;          /* sets each file's sha256; excludes a sink */

	struct swept_layer *layers;
	bool has_tree; /* every layer was listed */
	struct node_list tree;
	struct dataset_totals totals;
	pthread_mutex_t lock; /* guards `problems` and `damaged` while the sweep runs */
};

bool sweep_run(struct sweep *sweep, struct error *err);
/* Also checks the image's manifest, config and index. */
bool sweep_run_checked(struct sweep *sweep, struct error *err);
/* Compares what a manifest with the sweep's layers and its config say with what the sweep found. */
bool sweep_check_manifest(const struct sweep *sweep, const struct document *manifest, const json_t *config,
			  struct error *err);
/* The same for the counts of a manifest or an index. */
bool sweep_check_counts(const struct sweep *sweep, const struct document *document, struct error *err);
/* Whether a layer has the same members and content in two sweeps that hashed their files. */
bool sweep_check_twins(const struct sweep *sweep, const struct sweep *sibling, size_t layer, struct error *err);
void sweep_release(struct sweep *sweep);

/* Whether an error is a fault of the image, and not of the way to it. If so, adds it to `problems` unless NULL. */
bool sweep_note_problem(struct strings *problems, const struct error *err);

/* Between the sweep's files. */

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
bool sweep_plan_layer(struct sweep *sweep, size_t layer, struct pieces *pieces, struct error *err);
bool sweep_read_piece(struct sweep *sweep, const struct piece *piece, struct error *err);
/* Whether the tar had all that the filesystem has, and the annotations and the path index are true. */
bool sweep_check_layer(const struct sweep *sweep, size_t layer, struct error *err);
