#include "fingerprint.h"

static struct digest seal(const struct cached_layer *layer, const struct digest *fingerprint, uint64_t place)
{
	const struct layer_info *info = &layer->info;
	const struct digest *digests[] = { fingerprint, &info->blob.digest, &info->check.root, &layer->twin.digest,
					   &layer->diff_id };
	const uint64_t numbers[] = { place,       info->blob.size,       layer->twin.size,  info->files,
				     info->bytes, info->metadata_offset, info->check.offset };
	struct sha256 hash;

	sha256_begin(&hash);
	for (size_t i = 0; i < COUNT_OF(digests); i++)
		sha256_add(&hash, digests[i], DIGEST_SIZE);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sha256_add_number(&hash, numbers[i]);
	sha256_add_text(&hash, info->first);
	sha256_add_text(&hash, info->last);
	return sha256_end(&hash);
}

struct digest seal_layer(const struct cached_layer *layer, const struct digest *fingerprint)
{
	return seal(layer, fingerprint, 0);
}

struct digest seal_group(const struct cached_layer *layer, const struct digest *fingerprint)
{
	return seal(layer, fingerprint, (uint64_t)layer->group.count << 32 | layer->group.position);
}
