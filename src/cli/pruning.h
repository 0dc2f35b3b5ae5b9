/* `rm` and `prune` show their plans, and what came of them, through these functions. */
#pragma once

#include "databake/image/prune.h"
#include "reading.h"

/* What --json prints, as a new object that show_outcome() adds to. */
json_t *pruning_result(bool is_dry_run);
/* Adds the plan's outcome to `result` and, without --json, prints it. */
void show_outcome(const struct invocation *invocation, const struct store *store, const struct prune_plan *plan,
		  json_t *result);
