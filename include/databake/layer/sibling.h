/* The second tag of an image, which has its filesystem layers: TAG-erofs or TAG-squashfs. */
#pragma once

#include "databake/oci/manifest.h"

#define EROFS_TAG_SUFFIX "-erofs"
#define SQUASHFS_TAG_SUFFIX "-squashfs"

/* On the index of an image that has filesystem layers and is no sibling: one that was built with --no-tar. */
#define ANNOTATION_NATIVE_ONLY "io.databake.native.only"

/* Every suffix, then NULL. */
extern const char *const sibling_suffixes[];

/* That of a tag whose filesystem layers have this media type. */
const char *sibling_suffix_of_type(const char *media_type);
/* The tag less its suffix, which the caller frees; NULL if it has none. */
char *sibling_stem(const char *tag);
/* That of the sibling which an index of ours names. */
const char *sibling_suffix_of_native(const struct document *index);
/* For messages about an index's absent sibling: its suffix, or the choices where the index does not say. */
const char *sibling_suffix_of_index(const struct document *index);
