/*
 * Reuse spares a build the work that an earlier one did. A layer whose fingerprint is in the build history is not read.
 * A layer that is read, but whose digest is there, is not sent. Each new layer goes into the checkpoint, so that the
 * next build can reuse it even if this one is interrupted.
 *
 * The struct owns the history and the checkpoint. Once it is open, any thread may call, each for a layer of its own.
 */
#pragma once

#include "checkpoint.h"
#include "history.h"

/* Starts zeroed. */
struct reuse {
	const struct settings *settings;
	struct history *history;
	struct checkpoint *checkpoint; /* NULL in a build that stores no layers */
};

/* Fails as checkpoint_open() and history_load() do. */
bool reuse_open(struct reuse *reuse, const struct settings *settings, const struct targets *targets,
		const struct store_options *store_options, struct error *err);
/* For a layer that is laid out. Sets its fingerprint. If it returns true, the layer has its digests and is in its
 * `home`. */
bool reuse_by_fingerprint(struct reuse *reuse, struct layer *layer);
/* Whether an earlier layer has the same names and sizes under other versions, and so most likely the same bytes. */
bool reuse_is_likely(const struct reuse *reuse, const struct layer *layer);
/* For a layer whose digests are known. If it returns true, an earlier build has those blobs, and they are in its
 * `home`. */
bool reuse_by_digest(struct reuse *reuse, struct layer *layer);
/* For a layer that had to be read, once it is stored: counts the reason, and adds it to the checkpoint. */
void reuse_record_layer(struct reuse *reuse, struct layer *layer);

/* The stored layer at this position among those of the group of streams with this fingerprint, or NULL. */
const struct recorded_layer *reuse_find_in_group(struct reuse *reuse, const struct digest *fingerprint,
						 unsigned position);
/* Marks the stored layers of a stack as those of one group, and adds them to the checkpoint. */
void reuse_record_group(struct reuse *reuse, const struct stack *stack, const struct digest *fingerprint,
			struct digest matched);
void reuse_release(struct reuse *reuse);
