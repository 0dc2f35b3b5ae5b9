/*
 * The steps that the `k8s` commands share: they pin the IMAGE operand to a digest, and print a manifest. Only the main
 * thread calls them.
 */
#pragma once

#include "databake/k8s/dataset.h"
#include "reading.h"

#define K8S_IMAGE_HELP                                                                                                 \
	"IMAGE is HOST/REPO[:TAG][@DIGEST]. A tag is looked up and pinned. With a digest, only --native and --key "    \
	"ask "                                                                                                         \
	"the registry."
#define K8S_NATIVE_HELP "Use the EROFS sibling, for nodes with containerd's EROFS snapshotter"

/*
 * A new object with the pinned `reference` and its `digest`. Fails where the registry shows that the use cannot work.
 */
json_t *pin_dataset(struct invocation *invocation, const struct dataset_use *use, const struct strings *keys,
		    struct error *err);
/* Prints a manifest, or for --json `result` with the manifest in it. `manifest` may be in any text encoding. */
void print_manifest(const struct invocation *invocation, json_t *result, const struct buffer *manifest);
/* Returns the value of --databake-image, else $DATABAKE_IMAGE, else NULL. */
const char *chosen_databake_image(const struct invocation *invocation, const char *flag);
