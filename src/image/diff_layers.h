/*
 * This chooses the layers that a comparison of two images must read, by their manifests alone. It does no I/O. Any
 * thread may call.
 */
#pragma once

#include "databake/image/image.h"

/* Whether two descriptors stand for the same members. */
bool layers_are_same(const struct layer_info *a, const struct layer_info *b);
/* Sets an element for each layer of each image: whether it changed, or its range meets that of one that did. */
void diff_choose_layers(const struct image *before, bool *opens_before, const struct image *after, bool *opens_after);
