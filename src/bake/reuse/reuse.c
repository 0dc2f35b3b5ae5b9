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
static bool fingerprint_of_layer(const struct bake *bake, const struct layer *layer, struct digest *fingerprint)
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
	*fingerprint = sha256_end(&hash);
	return true;
}

static bool has_digests(const struct recorded_layer *recorded, const void *wanted)
{
	const struct layer *layer = wanted;

	return digest_equal(&recorded->info.blob.digest, &layer->info.blob.digest) &&
	       digest_equal(&recorded->tar_layer.digest, &layer->tar_layer.digest);
}

static bool has_members(const struct recorded_layer *recorded, const void *wanted)
{
	const struct layer_info *a = &recorded->info, *b = &((const struct layer *)wanted)->info;

	return a->files == b->files && a->bytes == b->bytes && strcmp(a->first, b->first) == 0 &&
	       strcmp(a->last, b->last) == 0;
}

/* Until the layer is stored, its `fingerprint` are the bare fingerprint. */
static bool has_fingerprint(const struct recorded_layer *recorded, const void *wanted)
{
	const struct layer *layer = wanted;

	if (!layer->has_fingerprint || !recorded->has_fingerprint || !has_members(recorded, layer))
		return false;
	struct digest bound = fingerprint_bind(recorded, &layer->fingerprint);

	return digest_equal(&recorded->fingerprint, &bound);
}

static bool has_shape(const struct recorded_layer *recorded, const void *wanted)
{
	return recorded->info.has_times && recorded->info.blob.size == ((const struct layer *)wanted)->info.blob.size &&
	       has_members(recorded, wanted);
}

static bool reuse_match(struct bake *bake, struct layer *layer, history_test *test)
{
	const struct recorded_layer *found = history_find_stored(bake->history, test, layer);
	struct layer copy = { 0 };
	struct error err;

	if (!found)
		return false;
	recorded_layer_restore(found, &copy);
	if (found->store != layer->home && !layer_copy(&copy, layer->home, found->store, &err)) {
		report_detail(bake->report, "a layer is made again, as it could not be copied: %s", err.message);
		return false;
	}
	if (test == has_fingerprint) {
		layer->info = copy.info;
		layer->tar_layer = copy.tar_layer;
		layer->diff_id = copy.diff_id;
		layer->fingerprint = copy.fingerprint;
	}
	layer->reused = true;
	return true;
}

bool reuse_by_digest(struct bake *bake, struct layer *layer)
{
	return reuse_match(bake, layer, has_digests);
}

static enum miss why_missed(const struct bake *bake, const struct layer *layer)
{
	if (layer->reused && !layer->has_fingerprint && layer->members.items[0]->archive)
		return MISS_ARCHIVE;
	if (layer->reused)
		return layer->has_fingerprint ? MISS_SAME_CONTENT : MISS_NO_VERSION;
	if (history_find(bake->history, NULL, has_digests, layer))
		return MISS_BLOB_GONE;
	return history_find(bake->history, NULL, has_members, layer) ? MISS_NEW_CONTENT : MISS_NEW_FILES;
}

bool reuse_or_make(struct bake *bake, struct layer *layer, struct layer_writer *writer, struct error *err)
{
	struct recorded_layer noted;
	bool hash_first;

	layer->has_fingerprint = fingerprint_of_layer(bake, layer, &layer->fingerprint);
	if (reuse_match(bake, layer, has_fingerprint)) {
		content_skip(&(struct content){ bake, layer });
		return true;
	}
	/* The same names and sizes under other versions, as in a fresh checkout, most likely mean the same bytes. */
	hash_first = !history_find(bake->history, NULL, has_fingerprint, layer) &&
		     history_find(bake->history, NULL, has_shape, layer) && !times_follow_versions(&layer->members);
	if (format_is_spooled(&bake->format) ? !pack_layer(bake, layer, writer, err)
					     : !upload_layer(bake, layer, writer, hash_first, err))
		return false;
	history_count_miss(bake->history, why_missed(bake, layer));
	noted = recorded_layer_of(layer);
	noted.fingerprint = layer->fingerprint = fingerprint_bind(&noted, &layer->fingerprint);
	checkpoint_add(bake->checkpoint, &noted);
	report_detail(bake->report, "%s a layer of %s: %s", layer->reused ? "found" : "stored",
		      text_of_size(layer->info.blob.size).text, digest_format(&layer->info.blob.digest).text);
	return true;
}
