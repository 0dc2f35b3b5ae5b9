/* The documents behind one tag: an index over one manifest and config for each architecture. */
#pragma once

#include "bake.h"

#define ARCHITECTURE_COUNT 2

/* Starts zeroed. */
struct manifests {
	struct document configs[ARCHITECTURE_COUNT], images[ARCHITECTURE_COUNT], index;
};

/* `sibling` is the index of the sibling tag, or NULL. Fails if a manifest is too large for registries. */
bool manifests_compose(struct manifests *manifests, const struct bake *bake, bool as_tar,
		       const struct descriptor *sibling, struct error *err);
/* For layers that are laid out: digests have one length, so they need not be known. 0 for --file alone. */
bool manifests_measure(const struct bake *bake, uint64_t *size, struct error *err);
/* Stores them all by digest, and moves no tag. */
bool manifests_put(const struct manifests *manifests, struct store *store, bool with_configs, struct error *err);
void manifests_release(struct manifests *manifests);
