/* The roll call of a build's shards: which have finished, and whether they agree. */
#pragma once

#include "../bake.h"

struct roll {
	const struct assemble_options *request;
	struct store *store;
	json_t **notes; /* by shard; NULL while it is missing */
	unsigned missing;
};

struct roll roll_of(const struct assemble_options *request, struct store *store);
/* Asks for each shard that is still missing, and for all once none is. Fails for one of another build. */
bool roll_call(struct roll *roll, struct error *err);
/* "shard 2" or "shards 0, 3-7", as a new text. */
char *roll_name_missing(const struct roll *roll);
/* When none is missing: all must have one plan. Those that differ from the majority are named. */
bool roll_check_plans(const struct roll *roll, struct report *report, struct error *err);
/* Takes the shards and their checkpoints out of every target, as far as each allows. */
void roll_clear(const struct roll *roll, const struct bake *bake);
void roll_release(struct roll *roll);
