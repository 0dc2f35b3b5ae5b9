/*
 * A group is a run of neighbouring streams that fills layers of its own. Groups are independent of each other, so each
 * can be unpacked in parallel with the others, reused, or assigned to a shard. Only the main thread may call.
 */
#pragma once

#include "../cut.h"
#include "walk.h"

/* Appends the estimated size of each group. */
void groups_weigh(const struct streams *streams, const struct settings *settings, struct weights *weights);
/*
 * Reuses or unpacks the groups, submits their layers, and puts those on `stack` in the order of the groups, with the
 * position of their group as their `part`. `chosen` says by position which groups to take; NULL takes all.
 */
bool groups_run(const struct streams *streams, const bool *chosen, const struct unpack_context *context,
		struct stack *stack, struct error *err);
