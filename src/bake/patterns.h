/* Finds the --include and --exclude patterns that match nothing. One that several sources have need match in one. */
#pragma once

#include "bake.h"

/* What the names in a stream are matched with. */
struct filter patterns_filter(const struct stream *stream);

/* Once every name has been placed. Fails for an --include without wildcards, and warns of any other pattern. */
bool patterns_check(const struct bake *bake, struct error *err);

/* What a shard has found no match for, as a new object. */
json_t *patterns_unmatched(const struct bake *bake);
/* As patterns_check(), for the patterns that are under "unmatched" in the note of every shard. */
bool patterns_check_notes(const struct bake *bake, json_t *const *notes, size_t count, struct error *err);

/* A bit for each pattern that has matched in these streams, for the build record. */
struct digest patterns_save(const struct stream *streams, size_t count);
/* Whether patterns_save() has a bit for every pattern of these streams. */
bool patterns_fit(const struct stream *streams, size_t count);
/* For streams whose layers are reused, so that their names are not seen again. */
void patterns_restore(const struct stream *streams, size_t count, const struct digest *bits);
