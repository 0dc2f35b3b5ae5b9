/* prune_select.c chooses the tags that go, prune_plan.c finds the manifests, and prune_apply.c deletes. */
#pragma once

#include "census.h"
#include "databake/image/prune.h"
#include "databake/oci/deletion.h"

/* A manifest that goes unless something else needs it. */
struct candidate {
	struct document manifest; /* not parsed; only its digest is known if it is lost, or comes from a journal */
	bool is_attached;         /* to `subject`, so it goes only with that */
	struct digest subject;
	char *tag; /* of a signature in cosign's older form */
};

/* An image with all its parts, in the order in which they are deleted. */
struct version {
	struct digest root;
	bool is_journal;
	struct candidate *items;
	size_t count, capacity;
	bool is_spared;
};

/* NULL if it has none. */
const struct digest *version_sibling(const struct version *version);

struct prune_plan {
	struct store *store;
	struct report *report;
	bool will_apply;
	bool takes_leftovers; /* of versions that have no tag any more */
	struct layout_use use;
	struct census census;
	struct {
		struct version *items;
		size_t count, capacity;
	} versions;
	/* Sets of digests: the images that were chosen, all that stays, and the manifests that go. */
	json_t *chosen, *needed, *doomed;
	json_t *unused; /* in a layout, all that the doomed manifests name */
	struct prune_outcome outcome;
};

/* The set of what the tags that stay need, without what is attached to it. */
bool census_find_needed(const struct census *census, json_t *needed, struct error *err);
/* Adds a verdict on the entry, and lets it and its siblings leave unless there is a reason to stay. */
struct verdict *prune_judge(struct prune_plan *plan, struct census_entry *entry, const char *reason);
/* Frees the layout's unused blobs, or only counts them. */
bool prune_sweep(struct prune_plan *plan, bool is_dry_run, struct error *err);
