/*
 * A layer reader finds, lists and reads the files of one layer in a store, whatever its format. It opens the layer at
 * the first use.
 *
 * The caller owns it, and it borrows the store. Errors name the layer. Any thread may call.
 */
#pragma once

#include "databake/image/image.h"
#include "databake/layer/checked_blob.h"
#include "databake/layer/tar_reader.h"
#include "image_limits.h"
#include "nodes.h"

enum layer_kind {
	LAYER_FILESYSTEM, /* read by ranges; without a check table, after one pass that checks its digest */
	LAYER_TAR,        /* read as a stream */
	LAYER_UNREADABLE,
};
enum layer_kind layer_kind(const struct layer_info *layer);
/* A filesystem of ours that is no tar as well. */
bool layer_is_packed(const struct layer_info *layer);

struct layer_reader;

/* Does no I/O. Borrows the store, and the limits or NULL. `position` is the layer's place in its manifest. */
struct layer_reader *layer_reader_new(struct store *store, const struct layer_info *layer, size_t position,
				      struct image_limits *limits);
void layer_reader_close(struct layer_reader *layer);
DEFINE_AUTO(layer_reader, layer_reader_close)
/* Puts the layer's name before the error, and returns false. */
bool layer_reader_wrap_error(const struct layer_reader *layer, struct error *err);

/* What one layer says of a path. */
struct probe {
	struct node *node; /* at the path, or NULL */
	bool hides_lower;  /* the layers below show nothing at or beneath the path */
};
/* The node belongs to `owner` or to the layer. Follows no symlink. */
bool layer_reader_probe(struct layer_reader *layer, const char *path, struct node_list *owner, struct probe *probe,
			struct error *err);
/* Appends a directory that a probe gave, then what is in or beneath it. */
bool layer_reader_list(struct layer_reader *layer, struct node *dir, bool recursive, struct node_list *into,
		       struct error *err);
/*
 * Everything in the layer from its root on, in path order, which the layer keeps. `scan` may be NULL; it applies to a
 * tar layer, and only if nothing has read that before.
 */
const struct node_list *layer_reader_load(struct layer_reader *layer, const struct tar_scan *scan,
					  struct report *progress, struct error *err);
/* Frees the caches of a filesystem layer that no thread is using. Load it again before the next read. */
void layer_reader_free_caches(struct layer_reader *layer);
/* Borrowed. */
struct checked_blob *layer_reader_blob(struct layer_reader *layer, struct error *err);

/* Reading needs a node that the layer gave. */
struct reader *layer_reader_read(struct layer_reader *layer, const struct node *file, struct error *err);
/* The same, but takes `previous`, a reader that these gave or NULL, and goes on in its tar stream where it can. */
struct reader *layer_reader_read_on(struct layer_reader *layer, struct reader *previous, const struct node *file,
				    struct error *err);
/* Whether one request should fetch both files. */
bool layer_file_follows(const struct node *before, const struct node *after);
typedef bool file_visitor(void *context, size_t index, struct reader *content, struct error *err);
/* Visits files of a filesystem layer that are sorted by position. Neighbours share a request. */
bool layer_reader_visit(struct layer_reader *layer, struct node *const *files, size_t count, file_visitor *visit,
			void *context, struct error *err);
/* Visits files of a packed layer that are sorted by position, and verifies the rest of what its table covers. */
bool layer_reader_pass(struct layer_reader *layer, const struct node_list *files, file_visitor *visit, void *context,
		       struct report *progress, struct error *err);
