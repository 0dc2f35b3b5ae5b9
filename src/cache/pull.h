/* This downloads whole blobs into the disk cache, on threads of its own, for a full mount. */
#pragma once

#include "disk.h"

/* Verifies the files of these blobs, which the caller has pinned, and fetches what is missing or damaged in them. */
bool pull_blobs(struct disk *disk, const struct cached_image *image, struct error *err);
