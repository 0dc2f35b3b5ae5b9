/*
 * A copy takes an image to another store, or gives it more tags in its own, and keeps every digest. The sibling, the
 * build records and the signatures come along. Any thread may call.
 */
#pragma once

#include "databake/oci/store.h"

/* All is borrowed. */
struct copy_request {
	struct store *from, *to; /* may be one */
	const char *name;        /* the tag or digest to ask `from` for */
	const char *source_tag;  /* as the user wrote it; may be NULL */
	/*
	 * With none, the image keeps the source's tag. If a layout has one of these for another repository's image,
	 * that image gets another tag.
	 */
	const struct strings *tags;
	/* If a layout has the source's tag for another repository's image: use REPOSITORY--TAG rather than fail. */
	bool may_qualify;
	struct report *report;
};

/* Starts zeroed. */
struct copy_result {
	struct digest digest;
	struct strings tags; /* that name it now; none if it was copied to a registry by its digest alone */
	uint64_t blobs, reused_blobs;
};

/* Blobs that the target has are skipped, and the tags move last. A sibling that the source lacks is made again. */
bool image_copy(const struct copy_request *request, struct copy_result *result, struct error *err);
void copy_result_release(struct copy_result *result);
