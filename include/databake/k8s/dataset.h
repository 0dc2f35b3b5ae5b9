/*
 * Checks that pods can mount a dataset's image, and gives the reference, pinned to a digest, that they are to use. The
 * caller owns the results. One thread at a time for an image.
 */
#pragma once

#include "databake/image/image.h"

/* How the pods will read it. */
struct dataset_use {
	bool sibling;         /* from its EROFS sibling, as --native asks */
	bool lazy;            /* through a sidecar that runs `databake mount --lazy` */
	const char *sub_path; /* may be NULL */
	bool csi;             /* through the node driver */
};

/* A new object with the pinned `reference` and its `digest`. `tag` may be NULL. */
json_t *k8s_pinned(const struct reference *reference, const char *tag, const struct digest *digest);
/* The same for the image that `reference` opened, or its EROFS sibling. NULL where its layers or files do not suit the
 * use. */
json_t *k8s_pin_image(struct image *image, const struct reference *reference, const struct dataset_use *use,
		      struct report *report, struct error *err);
/* A name for an object, which is the same for every tag of a repository, and for no other. The caller frees it. */
char *k8s_name_after(const char *reference, const char *suffix);
