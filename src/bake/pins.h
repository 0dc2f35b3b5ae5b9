/* Pins the content of local sources, for a lock file. */
#pragma once

#include "bake.h"

/* Once the sources are listed: sets `content` in their pins, as far as the environment asks. */
bool pins_compute(struct bake *bake, struct error *err);
/* For a shard's note. */
json_t *pins_to_json(const struct bake *bake);
/* In `assemble`: sets the pins from the "contents" of all shards' notes, which must agree. */
bool pins_join(struct bake *bake, json_t *const *notes, unsigned shards, struct error *err);
