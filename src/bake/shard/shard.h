/*
 * One shard's share of a build. Every shard plans the whole build as a list of parts: each layer of a base image, each
 * layer of listed files, and then each group of streams. It makes only the parts that are assigned to it, and describes
 * them in a note, from which `assemble` makes the image.
 *
 * The bake must outlive the shard. Only the main thread may call.
 */
#pragma once

#include "../bake.h"

struct shard;

/* Before any work: fails if the tag that this shard will write names something else in a target. */
bool shard_check_tag(const struct settings *settings, const struct targets *targets, struct error *err);
/* Once the listed files are cut: assigns the parts, and submits this shard's own. NULL on failure. */
struct shard *shard_submit(struct bake *bake, struct error *err);
/* Once its layers are stored: writes its note to every target. Returns what `build --json` prints, or NULL. */
json_t *shard_publish(const struct shard *shard, struct bake *bake, double start, struct error *err);
void shard_close(struct shard *shard);
DEFINE_AUTO(shard, shard_close)
