/*
 * One shard's share of a build. Every shard plans the whole build, as a row of parts: the layers of base images, the
 * layers of listed files, then the groups of streams. It makes only the parts that it is dealt.
 */
#pragma once

#include "../bake.h"

struct shard {
	unsigned index, count;
	unsigned *owners; /* by part */
	size_t parts, first_group;
	json_t *plan, *samples;
	struct stack others; /* the layers that other shards make */
};

/* Sets bake->shard if --shard is given, and checks what goes with it. */
bool shard_open(struct bake *bake, struct error *err);
/* Before any work: refuses if the tag of a shard names something else. Passes a build that is no shard. */
bool shard_check_tag(const struct bake *bake, struct error *err);
/* Takes the place of submitting the image's layers, once the listed files are cut. */
bool shard_make(struct bake *bake, struct error *err);
/* Once its layers are stored: marks the shard as finished in every target. Returns its result. */
json_t *shard_deliver(struct bake *bake, double start, struct error *err);
void shard_close(struct shard *shard);
