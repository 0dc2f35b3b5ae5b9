/* Puts the layers of all shards on the image's stack, in the order that one machine would have made them. */
#pragma once

#include "status.h"

/* The bake has the shards' plan. Checks that every part and blob is there; submits nothing. */
bool join_shards(struct bake *bake, const struct shard_status *status, struct error *err);
