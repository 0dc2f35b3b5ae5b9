/*
 * An image is a manifest in a store, with the means to find, list and read the files of its layers.
 *
 * The caller owns the image, and the store outlives it. Whatever reads a layer can fail, and the error then names the
 * layer. Any thread may call.
 */
#pragma once

#include "databake/layer/filesystem.h"
#include "databake/layer/layer.h"
#include "databake/oci/store.h"

struct image {
	struct store *store;      /* borrowed */
	struct document root;     /* what the name resolved to: an index, or a lone manifest */
	struct document manifest; /* for this machine's architecture, or else the first */
	struct layer_info *layers;
	size_t layer_count;
	struct layer_reader **readers; /* private */
	struct image_limits *limits;   /* private */
	struct image *sibling;         /* private */
};

/* `name` is a tag or "sha256:...". Fetches manifests only. An absent image is ERROR_MISSING. */
struct image *image_open(struct store *store, const char *name, struct error *err);
/* The same for a root that is at hand, whose content it takes. */
struct image *image_of_document(struct store *store, struct document *root, struct error *err);
void image_close(struct image *image);
DEFINE_AUTO(image, image_close)
/*
 * The same files in layers that can be read by ranges: the image itself, or else the sibling that it names and then
 * owns. *ranged is NULL when there are none. One thread at a time.
 */
bool image_by_ranges(struct image *image, struct image **ranged, struct error *err);
/* A manifest's config, as a new reference: JSON null where it is an artifact's and not an image's. */
json_t *manifest_get_config(struct store *store, const struct document *manifest, struct error *err);

/* Whether a layer that can be read by ranges is SquashFS. If not, it is EROFS. */
bool layer_is_squashfs(const struct layer_info *layer);
/* Whether its annotations show that it has no members. */
bool layer_is_empty(const struct layer_info *layer);
/* Borrows the bytes. */
struct filesystem *layer_filesystem(const struct layer_info *layer, struct ranged *bytes, struct error *err);
/* Puts the layer's name before the error, unless it is there, and returns false. */
bool layer_wrap_error(const struct layer_info *layer, struct error *err);

/*
 * These three see the layers stacked, as a mount does, and open only those that can matter. What they give may borrow
 * from the image, and must not outlive it.
 */

/*
 * Finds a path as a user would type it, through symlinks; `follow` also follows one at its end. Nothing leads out of
 * the image: its root is "/" and its own parent. The node is kept in `owner`. An absent path is ERROR_MISSING.
 */
const struct node *image_find(struct image *image, const char *path, bool follow, struct node_list *owner,
			      struct error *err);
/* Fills an empty listing with the directory that image_find() gave, then what is in or beneath it, in path order. */
bool image_list(struct image *image, const struct node *dir, bool recursive, struct node_list *into, struct error *err);
/* A file's content. Each byte is verified before it is given out. */
struct reader *image_read(struct image *image, const struct node *file, struct error *err);
