/* This opens a SquashFS 4.0 image as a filesystem (see filesystem.h). packer.h has the writer. */
#pragma once

#include "databake/layer/filesystem.h"

/*
 * With zstd, gzip or lz4, and any block size. Extended attributes are ignored. Borrows the image, which may go on past
 * the filesystem's end. Its caches hold up to 11 MiB. No node is `contiguous`, but a file's `offset` tells where its
 * first block lies.
 */
struct filesystem *squashfs_open(struct ranged *image, struct error *err);
