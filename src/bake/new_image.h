/*
 * The image that a build is making: its layers, and the figures that go into its manifests and build record. In a
 * shard, it holds only that shard's share. It belongs to the build's main thread.
 */
#pragma once

#include "stack.h"

struct new_image {
	struct stack stack;
	uint64_t files, bytes; /* of what is visible; set by validate_tree() */
	uint64_t listed_files,
		listed_bytes;       /* without base layers and streams, and so known before any layer is made */
	uint64_t listed_layer_size; /* that the listed files were cut to */
	/*
	 * With base layers or streams, two layers may hold one path. Otherwise conflicts are resolved before the cut.
	 */
	bool may_overlap;
};
