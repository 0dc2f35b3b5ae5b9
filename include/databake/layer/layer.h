/*
 * A layer_info holds what a manifest says about one layer: its descriptor and, if databake wrote it, the annotations
 * that give its range of paths and the offsets of its tables. docs/format.md is the specification. Any thread may call.
 */
#pragma once

#include "databake/layer/node.h"
#include "databake/layer/sibling.h"
#include "databake/oci/manifest.h"

#define FORMAT_VERSION 1
#define ANNOTATION_FORMAT "io.databake.format"
#define ANNOTATION_FILES "io.databake.files"
#define ANNOTATION_BYTES "io.databake.bytes"
#define ANNOTATION_SIBLING_DIGEST "io.databake.native.digest"
#define ANNOTATION_SIBLING_SUFFIX "io.databake.native.suffix"

#define LAYER_BLOCK 512
#define LAYER_BOUND_LIMIT 256
/* The most layers that the kernel stacks, and so any container runtime. */
#define OVERLAYFS_LAYER_LIMIT 500

/* Where the check table of a blob lies. */
struct check_info {
	uint32_t chunk;  /* 0 when the blob has no table */
	uint64_t offset; /* also the number of bytes that it covers */
	struct digest root;
};

/* Holds no pointers. */
struct layer_info {
	struct descriptor blob;
	bool ours;      /* it carried our annotations; otherwise the rest is zero */
	bool has_times; /* its files' times follow their content */
	bool is_file;   /* a filesystem file that a user named: no digest vouches for it. No manifest can set this */
	uint64_t files, bytes;
	char first[LAYER_BOUND_LIMIT + 1], last[LAYER_BOUND_LIMIT + 1];
	char compression[8]; /* a codec's name, or "none"; empty for a tar, the default layer included */
	uint64_t metadata_offset;
	uint64_t index_offset; /* 0 unless it holds the image's path index, which ends at check.offset */
	struct check_info check;
};

/* A descriptor with annotations, as a new reference. */
json_t *layer_info_to_json(const struct layer_info *layer, const char *media_type);
/* A newer format version is an error. A table that does not end where the blob does is dropped. */
bool layer_info_from_json(struct layer_info *layer, const json_t *descriptor, struct error *err);
/* Annotations are strings, so a number goes in as its decimal digits. */
void annotate_number(json_t *annotations, const char *key, uint64_t value);
/* Checks ANNOTATION_FORMAT of a manifest, index or descriptor, if it has one. */
bool layer_check_version(const json_t *holder, struct error *err);
/* False when the layer's range shows that it has nothing at or beneath `path`. */
bool layer_may_hold(const struct layer_info *layer, const char *path);
/* The mtime to show for a node of this layer. Without `has_times`, its files share one that follows from its digest. */
uint32_t layer_node_time(const struct layer_info *layer, const struct node *node);
