/*
 * This module moves a tag together with its sibling's, for builds and copies. A sibling holds the same files in another
 * format, under TAG-erofs or TAG-squashfs. TAG is then called the stem. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

/* Where an image is to be named. All is borrowed. */
struct naming {
	struct store *store;
	const char *tag;
	const char *origin; /* the repository that the image belongs to, for a layout to note; may be NULL */
	const char *suffix; /* of its sibling; NULL if it has none in this store */
};

/* The regular files of an image, and their total size. */
struct image_totals {
	uint64_t files, bytes;
};
/* False if the index does not state them. */
bool tags_read_totals(const struct document *index, struct image_totals *totals);

/*
 * Before any work: refuses if the sibling's tag names anything but an earlier sibling of this tag. If a sibling exists
 * but its stem does not, it must be the new image's own sibling. tags_move() decides that, but this call already
 * refuses if its totals differ from `totals`, which may be NULL.
 */
bool tags_check(const struct naming *naming, const struct image_totals *totals, struct error *err);

/* An image whose manifests are stored already. All is borrowed. */
struct tagged_image {
	const struct document *root, *sibling; /* the sibling may be NULL */
	bool sibling_may_be_refused;           /* If a store refuses the sibling, that is only a warning. */
};

/*
 * Moves the tags and their siblings, reads them back, and proves that the stores serve all of the image. It warns if a
 * much larger dataset was replaced. A failure puts existing tags back, as far as the stores allow. A new tag is removed
 * only if it is a sibling without its stem, or on ERROR_MISSING, which means that a store has lost a part.
 */
bool tags_move(const struct naming *namings, size_t count, const struct tagged_image *image, struct report *report,
	       struct error *err);
/* Proves that the store serves these manifests, what they list, and each blob. ERROR_MISSING names what it does not. */
bool tags_check_served(struct store *store, const struct document *root, const struct document *sibling,
		       struct error *err);
/* The same for an array of descriptors of blobs. */
bool blobs_check_served(struct store *store, const json_t *descriptors, struct error *err);

/* Whether `sibling`, the manifest under a sibling's tag, is the one that goes with `root`, the one under its stem. */
bool tags_agree(const struct document *root, const struct document *sibling);
/* Whether the manifest under `tag`, which has a sibling's suffix, is the sibling of some build, and no dataset. */
bool tags_is_sibling(struct store *store, const char *tag, const struct document *manifest, bool *is_sibling,
		     struct error *err);
/* Adds to `problems` if the tag and its sibling, or the tag whose sibling it is, are of two builds. */
bool tags_verify(struct store *store, const char *tag, struct report *report, struct strings *problems,
		 struct error *err);
