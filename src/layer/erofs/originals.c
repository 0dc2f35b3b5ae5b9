#include "originals.h"

#include <string.h>

#include "databake/base/endian.h"
#include "databake/base/memory.h"

#define LEAST_PLACES 256

struct original {
	uint8_t digest[20]; /* its start */
	uint32_t file;      /* its number plus 1, or 0 in a free place */
};

static struct original *find_place(const struct originals *originals, const uint8_t *digest)
{
	struct original *places = originals->places;
	size_t at = le_get(digest, sizeof(le64)) % originals->capacity;

	while (places[at].file && memcmp(places[at].digest, digest, sizeof(places[at].digest)) != 0)
		at = (at + 1) % originals->capacity;
	return &places[at];
}

static void grow(struct originals *originals)
{
	AUTO_FREE struct original *old = originals->places;
	size_t count = originals->capacity;

	originals->capacity = MAX(count + count / 2, LEAST_PLACES);
	originals->places = memory_zeroed(originals->capacity, sizeof(*old));
	for (size_t i = 0; i < count; i++)
		if (old[i].file)
			*find_place(originals, old[i].digest) = old[i];
}

uint32_t originals_find_or_add(struct originals *originals, struct digest digest, uint32_t file)
{
	struct original *place;

	if (originals->count >= originals->capacity - originals->capacity / 8)
		grow(originals);
	place = find_place(originals, digest.bytes);
	if (!place->file) {
		memcpy(place->digest, digest.bytes, sizeof(place->digest));
		place->file = file + 1;
		originals->count++;
	}
	return place->file - 1;
}

void originals_release(struct originals *originals)
{
	free(originals->places);
	*originals = (struct originals){ 0 };
}
