/* Which layers a reader must open for a path. Any thread may call. */
#pragma once

#include "databake/image/image.h"

/* Whether the layer's range lets it have, or hide, anything at or beneath `path`. */
bool layer_may_affect(const struct layer_info *layer, const char *path);
bool image_has_path_index(const struct image *image);
/* Sets opens[i] for each layer that may have or hide `path`, by the ranges and the path index, and clears the rest. */
bool image_choose_layers(struct image *image, const char *path, bool *opens, struct error *err);
/* As the path index alone has it: sets holds[i] for each layer that may have `path`. */
bool image_ask_path_index(struct image *image, const char *path, bool *holds, struct error *err);
/* Adds the root and every directory above `path`, as nodes of that layer. */
bool node_list_add_ancestors(struct node_list *listing, const char *path, uint32_t layer, struct error *err);
