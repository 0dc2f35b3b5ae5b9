/* The roll call of a build's shards: which have finished, and whether they agree. */
#pragma once

#include "../bake.h"

struct shard_status {
	const struct assemble_options *request;
	struct store *store;
	json_t **notes; /* by shard; NULL while it is missing */
	unsigned missing;
};

struct shard_status shard_status_of(const struct assemble_options *request, struct store *store);
/* Asks for each shard that is still missing, and for all once none is. Fails for one of another build. */
bool shard_status_poll(struct shard_status *status, struct error *err);
/* "shard 2" or "shards 0, 3-7", as a new text. */
char *shard_status_name_missing(const struct shard_status *status);
/* When none is missing: all must have one plan. Those that differ from the majority are named. */
bool shard_status_check_plans(const struct shard_status *status, struct report *report, struct error *err);
/* Takes the shards and their checkpoints out of every target, as far as each allows. */
void shard_status_clear(const struct shard_status *status, const struct bake *bake);
void shard_status_release(struct shard_status *status);
