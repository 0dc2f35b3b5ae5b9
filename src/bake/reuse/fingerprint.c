#include "fingerprint.h"

#include "databake/source/source.h"

static bool hash_content(struct sha256 *hash, const struct entry *file)
{
	sha256_add_number(hash, file->sha256 != NULL);
	/* A known hash is enough, since the earlier build checked the content against it. */
	if (file->sha256) {
		sha256_add(hash, file->sha256, DIGEST_SIZE);
		return true;
	}
	sha256_add_number(hash, file->version);
	/* An ETag distinguishes the versions of one URL, so the URL must be hashed too. */
	if (!file->archive && !file->source->local) {
		sha256_add_text(hash, file->source->uri);
		sha256_add_text(hash, file->origin);
	}
	return file->version != 0;
}

bool fingerprint_of_layer(const struct layer *layer, const struct format *format, struct digest *fingerprint)
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add_number(&hash, FORMAT_VERSION);
	sha256_add_text(&hash, format->variant);
	sha256_add(&hash, buffer_text(&layer->index), layer->index.size);
	for (size_t i = 0; i < layer->members.count; i++) {
		const struct entry *entry = layer->members.items[i];

		sha256_add_text(&hash, entry->path);
		sha256_add_number(&hash, entry->size << 4 | (unsigned)entry->type << 2 | entry->executable << 1 |
						 entry->refuse_pointer);
		if (entry->type == ENTRY_SYMLINK)
			sha256_add_text(&hash, entry->target);
		if (entry_needs_reading(entry) && !hash_content(&hash, entry))
			return false;
	}
	*fingerprint = sha256_end(&hash);
	return true;
}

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
