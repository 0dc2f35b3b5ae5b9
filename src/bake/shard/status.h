/*
 * The status of a build's shards, as `assemble` reads it from a store: which have finished, and whether they agree. It
 * owns their notes, and borrows the request and the store. One thread at a time may use it.
 */
#pragma once

#include "../targets.h"

struct shard_status {
	const struct assemble_options *request;
	struct store *store;
	json_t **notes; /* by shard; NULL for one that has not finished */
	unsigned missing;
};

struct shard_status shard_status_of(const struct assemble_options *request, struct store *store);
/* Fetches the missing notes and, once none is missing, all of them again. Fails for a note of another build. */
bool shard_status_poll(struct shard_status *status, struct error *err);
/* "shard 2" or "shards 0, 3-7". The caller frees it. */
char *shard_status_name_missing(const struct shard_status *status);
/* Once none is missing: fails unless all have one plan, and names those that differ from the majority. */
bool shard_status_check_plans(const struct shard_status *status, struct report *report, struct error *err);
/* Removes the shards' tags and checkpoints from every target, as far as each allows. */
void shard_status_clear(const struct shard_status *status, const struct targets *targets);
void shard_status_release(struct shard_status *status);
