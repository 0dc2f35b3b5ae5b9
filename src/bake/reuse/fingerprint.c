#include "fingerprint.h"

static struct digest bind_to_layer(const struct recorded_layer *layer, const struct digest *fingerprint, uint64_t place)
{
	const struct layer_info *info = &layer->info;
	const struct digest *digests[] = { fingerprint, &info->blob.digest, &info->check.root, &layer->tar_layer.digest,
					   &layer->diff_id };
	const uint64_t numbers[] = { place,       info->blob.size,       layer->tar_layer.size, info->files,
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

struct digest fingerprint_bind(const struct recorded_layer *layer, const struct digest *fingerprint)
{
	return bind_to_layer(layer, fingerprint, 0);
}

struct digest fingerprint_bind_group(const struct recorded_layer *layer, const struct digest *fingerprint)
{
	return bind_to_layer(layer, fingerprint, (uint64_t)layer->group.count << 32 | layer->group.position);
}
