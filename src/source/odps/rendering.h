/*
 * A rendering says which columns are taken from a table, and how its rows are written. Once it is made, any thread may
 * read it.
 */
#pragma once

#include <jansson.h>

#include "databake/source/source.h"
#include "type.h"

/* Starts zeroed and owns what it holds. */
struct rendering {
	struct type *columns; /* the first; the others follow it */
	struct buffer picked; /* their names, with commas, for the tunnel; empty when all are taken */
	struct buffer header; /* that starts each file */
	bool is_csv;
	json_t *description; /* the content of schema.json */
	struct arena arena;
};

/* `schema` has `columns` and `partitionKeys`, as both the API and the tunnel give them. */
bool rendering_make(struct rendering *rendering, const json_t *schema, const struct source_options *options,
		    struct error *err);
void rendering_release(struct rendering *rendering);
