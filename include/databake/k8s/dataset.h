/*
 * These are the commands that work on a whole image: verify, extract, pack, diff, copy and describe. Each borrows its
 * arguments, runs its own threads, and shows progress through `report`, which may be NULL. Any thread may call.
 */
#pragma once

#include "databake/image/image.h"

/* How the pods will read it. */
struct dataset_use {
	bool native, lazy;
	const char *sub_path; /* may be NULL */
};

/* A new object with the pinned `reference` and its `digest`. `tag` may be NULL. */
json_t *k8s_pinned(const struct reference *reference, const char *tag, const struct digest *digest);
/* The same for the image that `reference` opened, or its EROFS sibling. NULL where its layers or files do not suit the
 * use. */
json_t *k8s_pin_image(struct image *image, const struct reference *reference, const struct dataset_use *use,
		      struct report *report, struct error *err);
/* A name for an object, which is the same for every tag of a repository, and for no other. The caller frees it. */
char *k8s_name_after(const char *reference, const char *suffix);
