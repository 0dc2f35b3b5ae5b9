/* How an image's bytes divide among its top directories and its types of file. Any thread may call. */
#pragma once

#include "databake/image/image.h"

/* Each list names at most this many groups. The smaller ones share one more row, whose name is null. */
#define SIZE_GROUP_LIMIT 100

/*
 * A new object with `files`, `bytes`, and the lists `directories` and `types`, whose rows have `name`, `files` and
 * `bytes`, largest first. Files at the top, and those without an extension, have the name "". It lists every layer.
 */
json_t *image_sizes(struct image *image, struct error *err);
/* Whether that would download no file's content. */
bool image_lists_cheaply(const struct image *image);
