/*
 * Finds the datasets that were built last in a target, for a build under a new tag. It lists the tags, and reads the
 * build times of a few: those that come last by name, and those with the latest markers (see provenance.h). A tag that
 * would not be found by its name gets a marker. So the number of requests does not grow with the number of tags.
 */
#pragma once

#include "../targets.h"

struct recent_dataset {
	char *tag;
	struct digest digest;
	double time;       /* of its build; 0 if it has no record */
	bool is_in_series; /* of the new tag */
};

/* Starts zeroed. The latest build comes first. */
struct recent {
	struct recent_dataset *items;
	size_t count, capacity;
	bool needs_marker; /* the next build would not find the new tag by its name */
};

/* Fails if the tags cannot be listed, or the store stops answering. A store that does not exist yet has no datasets. */
bool recent_find(struct recent *recent, const struct target *target, const char *new_tag, struct error *err);
void recent_release(struct recent *recent);
