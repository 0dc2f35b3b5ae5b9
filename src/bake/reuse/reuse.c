/* Gets one layer into the first target: reused unread, or read but not sent, or read and sent. */
#include <string.h>

#include "../content.h"
#include "checkpoint.h"
#include "databake/base/text.h"
#include "fingerprint.h"

static bool hash_content(struct sha256 *hash, const struct entry *file)
{
	sha256_add_number(hash, file->sha256 != NULL);
	/* The hash is all that counts: content that had it once was checked against it then. */
	if (file->sha256) {
		sha256_add(hash, file->sha256, DIGEST_SIZE);
		return true;
	}
	sha256_add_number(hash, file->version);
	/* An ETag tells versions of one address apart, not addresses. */
	if (!file->archive && !file->source->local) {
		sha256_add_text(hash, file->source->uri);
		sha256_add_text(hash, file->origin);
	}
	return file->version != 0;
}

/* False when some file has no version to trust. */
static bool fingerprint(const struct bake *bake, const struct layer *layer, struct digest *inputs)
{
	struct sha256 hash;

	sha256_begin(&hash);
	sha256_add_number(&hash, FORMAT_VERSION);
	sha256_add_text(&hash, bake->format.variant);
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
	*inputs = sha256_end(&hash);
	return true;
}

static bool has_digests(const struct cached_layer *cached, const void *wanted)
{
	const struct layer *layer = wanted;

	return digest_equal(&cached->info.blob.digest, &layer->info.blob.digest) &&
	       digest_equal(&cached->twin.digest, &layer->twin.digest);
}

static bool has_members(const struct cached_layer *cached, const void *wanted)
{
	const struct layer_info *a = &cached->info, *b = &((const struct layer *)wanted)->info;

	return a->files == b->files && a->bytes == b->bytes && strcmp(a->first, b->first) == 0 &&
	       strcmp(a->last, b->last) == 0;
}

/* Until the layer is stored, its `inputs` are the bare fingerprint. */
static bool has_inputs(const struct cached_layer *cached, const void *wanted)
{
	const struct layer *layer = wanted;

	if (!layer->has_inputs || !cached->has_inputs || !has_members(cached, layer))
		return false;
	struct digest sealed = seal_layer(cached, &layer->inputs);

	return digest_equal(&cached->inputs, &sealed);
}

static bool has_shape(const struct cached_layer *cached, const void *wanted)
{
	return cached->info.has_times && cached->info.blob.size == ((const struct layer *)wanted)->info.blob.size &&
	       has_members(cached, wanted);
}

static bool take_over(struct bake *bake, struct layer *layer, cache_test *test)
{
	const struct cached_layer *found = cache_find_stored(bake->cache, test, layer);
	struct layer copy = { 0 };
	struct error err;

	if (!found)
		return false;
	cached_layer_restore(found, &copy);
	if (found->store != layer->home && !layer_copy(&copy, layer->home, found->store, &err)) {
		report_detail(bake->report, "a layer is made again, as it could not be copied: %s", err.message);
		return false;
	}
	if (test == has_inputs) {
		layer->info = copy.info;
		layer->twin = copy.twin;
		layer->diff_id = copy.diff_id;
		layer->inputs = copy.inputs;
	}
	layer->reused = true;
	return true;
}

bool reuse_by_digest(struct bake *bake, struct layer *layer)
{
	return take_over(bake, layer, has_digests);
}

static enum miss why_missed(const struct bake *bake, const struct layer *layer)
{
	if (layer->reused && !layer->has_inputs && layer->members.items[0]->archive)
		return MISS_ARCHIVE;
	if (layer->reused)
		return layer->has_inputs ? MISS_SAME_CONTENT : MISS_NO_VERSION;
	if (cache_find(bake->cache, NULL, has_digests, layer))
		return MISS_BLOB_GONE;
	return cache_find(bake->cache, NULL, has_members, layer) ? MISS_NEW_CONTENT : MISS_NEW_FILES;
}

bool reuse_or_make(struct bake *bake, struct layer *layer, struct layer_writer *writer, struct error *err)
{
	struct cached_layer noted;
	bool hash_first;

	layer->has_inputs = fingerprint(bake, layer, &layer->inputs);
	if (take_over(bake, layer, has_inputs)) {
		content_skip(&(struct content){ bake, layer });
		return true;
	}
	/* The same names and sizes under other versions, as in a fresh checkout, most likely mean the same bytes. */
	hash_first = !cache_find(bake->cache, NULL, has_inputs, layer) &&
		     cache_find(bake->cache, NULL, has_shape, layer) && !times_follow_versions(&layer->members);
	if (format_is_spooled(&bake->format) ? !pack_layer(bake, layer, writer, err)
					     : !upload_layer(bake, layer, writer, hash_first, err))
		return false;
	cache_count_miss(bake->cache, why_missed(bake, layer));
	noted = cached_layer_of(layer);
	noted.inputs = layer->inputs = seal_layer(&noted, &layer->inputs);
	checkpoint_confirm(bake->checkpoint, &noted);
	report_detail(bake->report, "%s a layer of %s: %s", layer->reused ? "found" : "stored",
		      text_of_size(layer->info.blob.size).text, digest_format(&layer->info.blob.digest).text);
	return true;
}
