/*
 * The times and inodes of local files, as a shard saw them. They are no part of the plan, since copies of a dataset
 * differ in all of them. But shards that agree on some read the same storage, so the others show a write.
 */
#pragma once

#include "../bake.h"

/* For each volume of each source, hashes of a few runs of its files. Needs all listed layers. A new reference. */
json_t *file_samples_describe(const struct bake *bake);
/* Of the shards of one plan, by number. Fails if two of them read the same storage and saw it differently. */
bool file_samples_check(const json_t *const *samples, unsigned shards, struct report *report, struct error *err);
