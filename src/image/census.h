/* A census reads every tag of a store once, and tells what kind of thing each names. The caller owns it. */
#pragma once

#include "databake/oci/store.h"

enum entry_kind {
	ENTRY_FOREIGN,
	ENTRY_ABSENT, /* listed, but not served */
	ENTRY_DATASET,
	ENTRY_SIBLING, /* of a tag that exists */
	ENTRY_CHECKPOINT,
	ENTRY_ATTACHMENT, /* a record, a signature or a list of those, which lives as long as its subject */
	ENTRY_JOURNAL,
};

struct census_entry {
	char *tag; /* NULL for what a layout lists without one */
	enum entry_kind kind;
	struct digest digest, subject;
	uint64_t active_until; /* of a checkpoint; 0 if it does not say */
	bool leaves;           /* for the caller to set */
};

/* Starts zeroed. The tagged entries come first, in order. */
struct census {
	struct store *snapshot;
	struct census_entry *items;
	size_t count, capacity, tagged_count;
};

/* Tags that `earlier` knows as serving another are taken from it unread. It may be NULL. */
bool census_take(struct census *census, struct store *store, const struct census *earlier, struct error *err);
/* NULL if there is no such tag. */
struct census_entry *census_find(const struct census *census, const char *tag);
void census_release(struct census *census);

/*
 * Adds to the set `reached` all that the manifests in the set `roots` name, at any depth and with their siblings, and
 * in a layout their blobs too. It fails if it cannot tell.
 */
bool census_reach(const struct census *census, const json_t *roots, json_t *reached, struct error *err);

/* A set is a JSON object whose keys are digests. */
void digest_set_add(json_t *set, const struct digest *digest);
bool digest_set_has(const json_t *set, const struct digest *digest);
