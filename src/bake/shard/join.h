/* Joins the layers of all shards into one image, in the order in which one machine would have made them. */
#pragma once

#include "../inputs.h"
#include "../new_image.h"
#include "status.h"

/* The inputs and the image come from plan_apply(). Fails if a part or a blob is missing. Submits nothing. */
bool join_shards(struct new_image *image, const struct shard_status *status, const struct inputs *inputs,
		 struct scratch *scratch, struct report *report, struct error *err);
