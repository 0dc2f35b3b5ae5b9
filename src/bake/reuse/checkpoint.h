/*
 * A checkpoint is a manifest, under a tag of its own, that lists the layers which a build has stored so far. It lets an
 * interrupted build resume, and keeps those layers from the registry's garbage collector.
 *
 * A thread of its own writes it at intervals. A build can do without it, so a failed write is only a notice. Any thread
 * may add a layer; the other calls are for the main thread.
 */
#pragma once

#include "../targets.h"
#include "checkpoint_store.h"
#include "recorded_layer.h"

struct checkpoint;

/* The build that a checkpoint belongs to. `shards` is 0 for one that is not sharded. */
struct checkpoint_owner {
	const char *tag;
	unsigned shard, shards;
};

/*
 * Returns the checkpoint's tag, which the caller frees: the usual one or, if that is in other use, a hashed one. NULL
 * if both are, or if the store does not answer. `present` gets the manifest there, and stays zeroed if there is none.
 */
char *checkpoint_find(struct store *store, const struct checkpoint_owner *owner, const struct strings *reserved,
		      struct document *present, struct error *err);

/* NULL if the build is cancelled, or if DATABAKE_CHECKPOINT_SECONDS is malformed. */
struct checkpoint *checkpoint_open(const struct target *target, const struct settings *settings, struct error *err);
/* The descriptors that an earlier attempt left. They stay valid until it is closed. */
const json_t *checkpoint_inherited(const struct checkpoint *checkpoint);
/* Adds a stored layer, for the next write. */
void checkpoint_add(struct checkpoint *checkpoint, const struct recorded_layer *layer);
/* Writes it for the last time. */
void checkpoint_finish(struct checkpoint *checkpoint);
/* The same after a signal or a failure, within a few seconds. `layers` is how many the build had admitted. */
void checkpoint_finish_after_failure(struct checkpoint *checkpoint, size_t layers, const struct error *failure);
/* Once the tags have moved: removes it or, where the registry refuses that, empties it. */
void checkpoint_remove(struct checkpoint *checkpoint);
void checkpoint_close(struct checkpoint *checkpoint);
