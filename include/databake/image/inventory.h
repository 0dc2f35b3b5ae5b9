/*
 * An inventory lists the datasets of registries, repositories and layouts. Among several, one that cannot be read is a
 * warning and is counted, so that it does not hide the others.
 *
 * The caller owns it, and uses it from one thread at a time.
 */
#pragma once

#include "databake/oci/store.h"

struct inventory_row {
	struct store *store;
	char *tag, *name;
	json_t *description; /* NULL for what is not a dataset, lacks a label, or could not be read */
};

/* Starts as { options, globs, labels }, which must outlive it. It owns the rest. */
struct inventory {
	const struct store_options *options;
	const struct strings *globs;  /* If there are any, a tag must match one. */
	const struct strings *labels; /* KEY or KEY=VALUE, all of which a dataset must have */
	struct {
		struct store **items;
		size_t count, capacity;
	} stores;
	struct {
		struct inventory_row *items;
		size_t count, capacity;
	} rows;
	_Atomic size_t others; /* images that databake did not build */
	_Atomic size_t failures;
};
void inventory_release(struct inventory *inventory);

/* These add a row for each tag. They fail if the place itself cannot be listed. */
bool inventory_add_repository(struct inventory *inventory, const struct reference *reference, struct error *err);
/* Only the repositories whose names start with `prefix`. */
bool inventory_add_registry(struct inventory *inventory, const char *host, const char *prefix, struct error *err);
/* Fills in the descriptions. Fails only when the run is cancelled. */
bool inventory_describe(struct inventory *inventory, struct error *err);
