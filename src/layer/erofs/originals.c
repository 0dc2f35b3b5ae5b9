#include "originals.h"

#include <string.h>

#include "databake/base/memory.h"

struct original {
	uint8_t digest[20]; /* its first bytes */
	uint32_t file;
};

static struct hash_key digest_at(const void *originals, const void *index)
{
	return HASH_KEY(((const struct originals *)originals)->items[*(const uint32_t *)index].digest);
}

uint32_t originals_find_or_add(struct originals *originals, struct digest digest, uint32_t file)
{
	struct original original = { .file = file };
	uint32_t index = (uint32_t)originals->count;

	memcpy(original.digest, digest.bytes, sizeof(original.digest));
	const uint32_t *earlier = hash_table_find(&originals->by_digest, HASH_KEY(original.digest));

	if (earlier)
		return originals->items[*earlier].file;
	if (!index)
		originals->by_digest = HASH_TABLE(uint32_t, digest_at, originals);
	LIST_PUSH(originals, original);
	hash_table_add(&originals->by_digest, &index);
	return file;
}

void originals_release(struct originals *originals)
{
	free(originals->items);
	hash_table_release(&originals->by_digest);
	*originals = (struct originals){ 0 };
}
