/*
 * Layers that can be planned only once the layers beneath them are known. They hold late hard links, the winners of
 * conflicts between layers, and the path index. Each function adds them on top of a stack and submits them, so it fails
 * as layer_jobs_submit() does.
 */
#pragma once

#include "layer_jobs.h"

/* Adds layers for a few entries, whose content may lie in the layers below. */
bool late_layers_add(struct stack *stack, const struct entries *sorted, const struct settings *settings,
		     struct layer_jobs *jobs, struct error *err);
/*
 * Resolves the conflicts between the layers and sets `visible`. A winner that lies beneath its loser is stored again.
 */
bool late_layers_resolve_conflicts(struct stack *stack, const struct settings *settings, struct layer_jobs *jobs,
				   struct error *err);
/*
 * Waits for the layers. If their ranges of paths overlap much, adds the path index, which says which layer has a path.
 */
bool late_layers_add_index(struct stack *stack, const struct format *format, struct layer_jobs *jobs,
			   struct error *err);
