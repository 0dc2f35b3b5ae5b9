/*
 * A plan says what `rm` or `prune` takes out of one repository or layout: tags, and all the manifests that only they
 * need. Making one changes nothing. The caller owns it, and uses it from one thread at a time.
 */
#pragma once

#include "databake/oci/store.h"

/* A dataset goes only if every rule that is set lets it. With neither `has_keep` nor `has_age`, none goes. */
struct retention {
	bool has_keep, has_age;
	uint64_t keep, age_seconds;
	const struct strings *globs; /* If there are any, a tag that matches none is left alone. */
};

/* A dataset or a checkpoint, and what becomes of it. */
struct verdict {
	char *tag; /* NULL for a version that has none */
	struct digest digest;
	bool is_checkpoint;
	double built;       /* in seconds since 1970; 0 if that is unknown */
	const char *reason; /* why it stays, as a literal; NULL if it goes */
	bool is_notable;    /* the rules do not explain that it stays */
	bool is_shared;     /* the tag goes, but another still needs the image */
};

struct prune_outcome {
	struct verdict *items;
	size_t count, capacity;
	size_t manifests;     /* that go */
	size_t spared;        /* verdicts that were reversed, because another command began to use the image */
	uint64_t freed_bytes; /* only in a layout */
};

/* `store` must outlive the plan. One that `will_apply` keeps other writers out of a layout, if there are none yet. */
struct prune_plan *prune_plan_open(struct store *store, bool will_apply, struct report *report, struct error *err);
void prune_plan_close(struct prune_plan *plan);
DEFINE_AUTO(prune_plan, prune_plan_close)

/* Adds one dataset or checkpoint, by its tag, its digest or both. It refuses anything else. */
bool prune_plan_add(struct prune_plan *plan, const char *tag, const struct digest *digest, struct error *err);
/* Adds the datasets that the rules let go, the stale checkpoints, and what is left of versions that are gone. */
bool prune_plan_select(struct prune_plan *plan, const struct retention *rules, struct error *err);
/* After those: works out what goes. If the plan will be applied, it fails for a registry that refuses deletion. */
bool prune_plan_finish(struct prune_plan *plan, struct error *err);
/* If this is cut short, every tag that stays is whole, and the next plan for the store takes up the rest. */
bool prune_plan_apply(struct prune_plan *plan, struct error *err);
const struct prune_outcome *prune_plan_outcome(const struct prune_plan *plan);
