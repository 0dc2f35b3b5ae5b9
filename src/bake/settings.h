/*
 * The settings of one build: its options, checked, with their defaults filled in.
 *
 * They borrow the options and the environment, and own nothing. They no longer change once the targets are open, and
 * any thread may then read them.
 */
#pragma once

#include "databake/oci/store.h"
#include "format.h"

#define DEFAULT_TAG "latest"
#define LAST_SECOND_OF_9999 253402300799ULL

/* Starts as { options, environment, report }. */
struct settings {
	const struct build_options *options;
	const struct build_environment *environment;
	struct report *report;
	uint64_t prefetch_bytes;
	unsigned jobs;
	unsigned shard_index, shard_count; /* the count is 0 without --shard */
	uint64_t max_layer_size;
	double max_shrink; /* in percent; negative without --max-shrink */
	int64_t created;
	struct format format, file_format;
	bool stores_layers; /* false in a dry run, and for --file alone */
	bool writes_file;   /* --file, unless this is a dry run */
	bool is_assembling; /* the command is `databake assemble` */

	/* These come from the targets. */
	bool has_targets;
	struct store_limits limits; /* the strictest of any target */
};

/* Failures are ERROR_USAGE. */
bool settings_resolve(struct settings *settings, struct error *err);

/* Opens the scratch directory for one more use. NULL if --scratch names one that cannot be used. */
struct scratch *settings_open_scratch(const struct settings *settings, struct error *err);
