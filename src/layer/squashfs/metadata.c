#include "metadata.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/io/file.h"

bool metadata_end_block(struct metadata *table, struct error *err)
{
	uint8_t out[sizeof(le16) + SQUASHFS_METADATA_SIZE], *body = out + sizeof(le16);
	uint64_t offset = table->start + table->stored;
	size_t size = table->filled;

	if (!size)
		return true;
	size_t made = compressor_run(table->compressor, table->block, size, body, size - 1);

	if (made && size - made <= table->budget) {
		table->budget -= size - made;
		made = 0;
	}
	if (!made)
		memcpy(body, table->block, size);
	le_set(out, sizeof(le16), made ? made : size | SQUASHFS_METADATA_RAW);
	size = sizeof(le16) + (made ? made : size);
	table->stored += size;
	table->filled = 0;
	if (table->stored > UINT32_MAX) {
		error_set(err, "the names and inodes take over 4 GiB, which is all that SquashFS can address");
		return error_hint(err, "bake it as an image of several layers, or as EROFS");
	}
	return cancel_check(err) && file_write_at(table->fd, out, size, offset, err);
}

bool metadata_add(struct metadata *table, const void *data, size_t size, struct error *err)
{
	for (const uint8_t *next = data; size;) {
		size_t step = MIN(size, sizeof(table->block) - table->filled);

		memcpy(table->block + table->filled, next, step);
		table->filled += step;
		next += step;
		size -= step;
		if (table->filled == sizeof(table->block) && !metadata_end_block(table, err))
			return false;
	}
	return true;
}
