/* Any bytes as a SquashFS image. */
#include "databake/layer/squashfs.h"
#include "../lib/fuzz_filesystem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct filesystem_trial trial = { squashfs_open, .files_read = 32, .bytes_read = 70 * KiB,
						       .has_index = true };

	try_filesystem(&trial, data, size);
	return 0;
}
