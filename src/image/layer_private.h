/*
 * The files of a layer reader share this state: layer_reader.c reads names, and layer_content.c and layer_pass.c read
 * content.
 */
#pragma once

#include <pthread.h>

#include "databake/layer/filesystem.h"
#include "layer_reader.h"

struct layer_reader {
	struct store *store;
	struct layer_info info;
	uint32_t position;
	struct image_limits *limits; /* of its image, or NULL */

	pthread_mutex_t lock; /* guards the setting of the rest */
	struct checked_blob *blob;
	struct filesystem *filesystem;
	struct node_list listing;
	bool loaded;
};

/* layer_reader_visit() for a packed layer. */
bool layer_visit_packed(struct layer_reader *layer, struct node *const *files, size_t count, file_visitor *visit,
			void *context, struct error *err);
