/*
 * The targets of a build are the repositories and OCI layouts that get its image, as -t, --push and -o name them.
 * Layers are stored in the first target, and the others copy them from there.
 *
 * The list owns its stores. Once it is open, any thread may read it.
 */
#pragma once

#include "databake/image/tags.h"
#include "settings.h"

struct target {
	struct reference reference;
	struct store *store;
	struct strings tags;
	char *origin; /* for -o: the repository of the first -t that has one */
};

/* Starts zeroed. */
struct targets {
	struct target *items;
	size_t count, capacity;
};

/* Reads the names in the options. Failures are ERROR_USAGE. */
bool targets_parse(struct targets *targets, struct settings *settings, struct error *err);
/* Opens the stores, checks that each accepts a push, and lowers the settings to their limits. */
bool targets_open(struct targets *targets, struct settings *settings, const struct store_options *store_options,
		  struct error *err);
/* Fails for a tag whose sibling tag would replace an image that is not its sibling. `totals` may be NULL. */
bool targets_check_siblings(const struct targets *targets, const struct format *format,
			    const struct image_totals *totals, struct error *err);
/*
 * The target whose name goes into the result: the first registry, since a pod can use that, or else the first layout.
 */
const struct target *targets_leading(const struct targets *targets);
/* One of a target's tags, for tags_move(). Its suffix is NULL unless the format has a sibling. */
struct naming target_naming(const struct target *target, size_t tag, const struct format *format);
void targets_release(struct targets *targets);
