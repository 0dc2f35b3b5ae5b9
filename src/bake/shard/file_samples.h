/*
 * Samples of the local files that a shard saw, by which `assemble` notices a file that changed between the starts of
 * two shards. They are not part of the plan, since copies of one dataset differ in all their inodes and mtimes.
 *
 * If two shards see equal inodes and mtimes for some files, they share storage. A difference elsewhere then means that
 * a file changed. Shards with copies of their own can compare only samples of content.
 */
#pragma once

#include "../unpack/streams.h"

/* The stack must have the layers of all listed files. Reads a little of a few files. Returns a new reference. */
json_t *file_samples_describe(const struct inputs *inputs, const struct streams *streams, const struct stack *stack);
/* Takes the samples of each shard of one plan. Fails if they show that two shards saw different files. */
bool file_samples_check(const json_t *const *samples, unsigned shards, struct report *report, struct error *err);
