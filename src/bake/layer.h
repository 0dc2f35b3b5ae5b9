/*
 * One layer of the image that is being built: its members and, once it is stored, its digests.
 *
 * A stack owns it. From when it is queued until it is `done`, only its job may change it.
 */
#pragma once

#include "databake/image/stored_layer.h"
#include "databake/layer/layer_writer.h"
#include "format.h"

/* Where a layer stands among those that one group of streams gave. A count of 0 means that it is in no group. */
struct group_mark {
	struct digest fingerprint;
	unsigned position, count;
	struct digest matched; /* not a hash: a bit for each --include and --exclude that matched in the group */
};

struct layer {
	struct entries members;
	struct buffer index;        /* the path index, in the one layer that holds it */
	struct scratch_file *spool; /* the content of members that came from a stream, until the layer is stored */
	uint64_t spool_size;
	bool holds_slot;      /* its spool counts against the number that may exist at once */
	struct store *origin; /* where the blob was before this build began; NULL if the build makes it */
	struct store *home;   /* where the blob can be read back */
	struct stored_layer *stored;
	struct layer_info info;
	struct descriptor
		tar_layer;     /* the tar of the same members beside a packed blob; its size is 0 if there is none */
	struct digest diff_id; /* of the tar before compression */
	uint32_t *files;       /* for --file: the packer's number of each member */
	bool has_fingerprint;
	struct digest fingerprint; /* see reuse/fingerprint.h */
	struct group_mark group;
	size_t base_position; /* in the base image that it came from */
	size_t part;          /* see shard/shard.h */
	bool reused, done;
	struct {
		struct source **items;
		size_t count, capacity;
	} sources; /* see layer_source.h */
};

/* Lays the layer out, which sets all of `info` but the digests and what compression decides. The caller closes the
 * writer. */
struct layer_writer *layer_plan(struct layer *layer, const struct format *format);
/* Copies its blob, and its tar layer if it has one. */
bool layer_copy(const struct layer *layer, struct store *to, struct store *from, struct error *err);
void layer_free(struct layer *layer);
