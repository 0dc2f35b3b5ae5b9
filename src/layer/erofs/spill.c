#include "spill.h"

#include <string.h>

#include "databake/io/file.h"

#define STEP (256 * KiB)

uint64_t spill_size(const struct spill *spill)
{
	return spill->stored + spill->recent.size;
}

bool spill_add(struct spill *spill, const void *data, size_t size, struct error *err)
{
	buffer_add(&spill->recent, data, size);
	if (spill->recent.size < STEP)
		return true;
	if (!file_write_at(spill->fd, spill->recent.data, spill->recent.size, spill->offset + spill->stored, err))
		return false;
	spill->stored += spill->recent.size;
	buffer_truncate(&spill->recent, 0);
	return true;
}

void spill_truncate(struct spill *spill, uint64_t size)
{
	spill->stored = MIN(spill->stored, size);
	buffer_truncate(&spill->recent, size - spill->stored);
}

bool spill_read(const struct spill *spill, char *data, size_t size, uint64_t position, struct error *err)
{
	size_t stored = position < spill->stored ? MIN(size, spill->stored - position) : 0;

	if (stored < size)
		memcpy(data + stored, spill->recent.data + (position + stored - spill->stored), size - stored);
	return !stored || file_read_at(spill->fd, data, stored, spill->offset + position, err);
}

/* Each move leaves a hole of a quarter of the image or more, which keeps the copying linear. */
bool spill_make_way(struct spill *spill, uint64_t end, struct error *err)
{
	if (end <= spill->offset)
		return true;
	uint64_t offset = end + MAX(end / 4, spill->stored);
	AUTO_FREE char *bytes = memory_resize(NULL, MIN(STEP, spill->stored) + 1, 1);

	for (uint64_t done = 0; done < spill->stored; done += STEP) {
		size_t size = MIN(STEP, spill->stored - done);

		if (!spill_read(spill, bytes, size, done, err) ||
		    !file_write_at(spill->fd, bytes, size, offset + done, err))
			return false;
	}
	spill->offset = offset;
	return true;
}

void spill_release(struct spill *spill)
{
	buffer_release(&spill->recent);
}
