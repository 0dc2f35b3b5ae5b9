/* The documents behind one tag: an index, and a manifest and a config for each architecture. The struct owns them. */
#pragma once

#include "new_image.h"

#define ARCHITECTURE_COUNT 2

/* Starts zeroed. */
struct manifests {
	struct document configs[ARCHITECTURE_COUNT], images[ARCHITECTURE_COUNT], index;
};

/*
 * `as_tar` chooses between tar and filesystem layers. `sibling` is the index of the sibling image, or NULL. Fails if a
 * manifest is too large for registries.
 */
bool manifests_compose(struct manifests *manifests, const struct new_image *image, const struct settings *settings,
		       bool as_tar, const struct descriptor *sibling, struct error *err);
/* Gives the size of a manifest, or 0 for --file alone. The layers need only be laid out, as all digests have one
 * length. */
bool manifests_measure(const struct new_image *image, const struct settings *settings, uint64_t *size,
		       struct error *err);
/* Stores them all by digest, and moves no tag. */
bool manifests_put(const struct manifests *manifests, struct store *store, bool with_configs, struct error *err);
void manifests_release(struct manifests *manifests);
