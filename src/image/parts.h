/*
 * The parts of an image are all the manifests that belong to it: its own, its sibling's, and what is attached to any of
 * them, such as build records and signatures. They come along in a copy, and go in a removal. The caller owns the list,
 * and uses it from one thread at a time.
 */
#pragma once

#include "databake/oci/store.h"

enum part_role {
	PART_IMAGE,
	PART_SIBLING,
	PART_ATTACHED, /* a referrer, what a tag of cosign's names, or a child of either */
};

struct part {
	struct document document;
	enum part_role role;
	const struct part *parent; /* that names it, or that it is attached to; NULL for the root */
	unsigned depth;            /* the number of parents above it */
	char *tag;                 /* by which it is attached, such as sha256-HEX.sig; NULL for a referrer */
};

/* Starts zeroed. Parents come before their children, so the root is first. */
struct parts {
	struct part **items;
	size_t count, capacity;
};

enum parts_purpose {
	PARTS_TO_TAG,    /* without what is attached */
	PARTS_TO_COPY,   /* of a long list of build records, only the newest and that of `tag` */
	PARTS_TO_REMOVE, /* also the tags that list referrers; a manifest that is lost is passed over */
};

/* Takes the content of `root`. A sibling that is not in the store is left out. `tag` may be NULL. */
bool parts_collect(struct parts *parts, struct store *store, struct document *root, const char *tag,
		   enum parts_purpose purpose, unsigned threads, struct error *err);
/* The index of the sibling, or NULL. */
const struct part *parts_sibling(const struct parts *parts);
/*
 * Adds the sibling that the root names, for parts that lack it. That is possible in the default format, where it has
 * the same blobs. Returns whether the result has the digest that the root gives; if not, nothing is added.
 */
bool parts_remake_sibling(struct parts *parts);
void parts_release(struct parts *parts);
