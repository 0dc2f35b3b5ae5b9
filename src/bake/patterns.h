/*
 * Finds the --include and --exclude patterns that match nothing. A pattern that several sources have needs a match in
 * only one of them.
 */
#pragma once

#include "unpack/streams.h"

/* Once every name has been filtered. Fails for an --include without wildcards, and warns of any other pattern. */
bool patterns_check(const struct inputs *inputs, const struct streams *streams, struct report *report,
		    struct error *err);

/* The patterns for which a shard has found no match, as a new object for its note. */
json_t *patterns_unmatched(const struct inputs *inputs, const struct streams *streams);
/* As patterns_check(), for the patterns that the note of every shard has as "unmatched". */
bool patterns_check_notes(json_t *const *notes, size_t count, struct report *report, struct error *err);

/* A bit for each pattern that has matched in these streams, for the build record. */
struct digest patterns_save(const struct stream *streams, size_t count);
/* Whether patterns_save() has a bit for every pattern of these streams. */
bool patterns_fit(const struct stream *streams, size_t count);
/* Sets the matches of streams whose layers are reused, since their names are not read again. */
void patterns_restore(const struct stream *streams, size_t count, const struct digest *bits);
