/* A manifest, under a tag of its own, that lists the layers which a build has stored so far. Any thread may call. */
#pragma once

#include "checkpoint_store.h"
#include "history.h"

/* Whose checkpoint it is. `shards` is 0 for a whole build. */
struct checkpoint_owner {
	const char *tag;
	unsigned shard, shards;
};

/*
 * Chooses its tag: the usual one or, where that is somebody else's, the hashed one. NULL if both are, or if the store
 * does not tell. `present` gets what it names, and stays zeroed if that is nothing. The caller frees the tag.
 */
char *checkpoint_find(struct store *store, const struct checkpoint_owner *owner, const struct strings *reserved,
		      struct document *present, struct error *err);

/* Sets bake->checkpoint, which from then on is written now and then, if there is something new. */
bool checkpoint_open(struct bake *bake, struct error *err);
/* The descriptors that an earlier attempt left. They stay valid until it is closed. */
const json_t *checkpoint_inherited(const struct checkpoint *checkpoint);
/* Notes a stored layer, for the next write. */
void checkpoint_add(struct checkpoint *checkpoint, const struct recorded_layer *layer);
/* The last write. */
void checkpoint_finish(struct checkpoint *checkpoint);
/* The same after a signal or a failure, within a few seconds. */
void checkpoint_finish_after_failure(struct bake *bake, const struct error *failure);
/* After the tags have moved: removes it or, where the registry refuses that, empties it. */
void checkpoint_remove(struct checkpoint *checkpoint);
void checkpoint_close(struct checkpoint *checkpoint);
