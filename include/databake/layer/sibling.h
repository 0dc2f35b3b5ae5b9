/*
 * A build publishes a dataset under two tags. TAG lists the layers as tars. Its sibling, TAG-erofs or TAG-squashfs,
 * lists them as filesystems. The stored annotations call the sibling "native". These functions find its suffix, and
 * return static strings unless they say otherwise. Any thread may call.
 */
#pragma once

#include "databake/oci/manifest.h"

#define EROFS_TAG_SUFFIX "-erofs"
#define SQUASHFS_TAG_SUFFIX "-squashfs"

/* On the index of an image that has filesystem layers and is no sibling: one that was built with --no-tar. */
#define ANNOTATION_NO_TAR "io.databake.native.only"

/* Every suffix, then NULL. */
extern const char *const sibling_suffixes[];

/* The suffix for filesystem layers of this media type. */
const char *sibling_suffix_of_type(const char *media_type);
/* The tag without its suffix, which the caller frees; NULL if it has no suffix. */
char *sibling_stem(const char *tag);
/* The suffix that an index names for its sibling, or else that of EROFS. */
const char *sibling_suffix_of_index(const struct document *index);
/* The same for messages: where the index names none, it gives both choices. */
const char *sibling_suffix_for_message(const struct document *index);
