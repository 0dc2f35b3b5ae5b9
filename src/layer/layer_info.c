/* A layer's annotations. */
#include <inttypes.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/layer/check.h"
#include "databake/layer/file_time.h"
#include "databake/tree/path.h"

#define FIRST "io.databake.first"
#define LAST "io.databake.last"
#define COMPRESSION "io.databake.compression"
#define TIMES "io.databake.times"
#define METADATA_OFFSET "io.databake.metadata.offset"
#define INDEX_OFFSET "io.databake.index.offset"
#define TABLE_OFFSET "io.databake.check.offset"
#define TABLE_CHUNK "io.databake.check.chunk"
#define TABLE_ROOT "io.databake.check.root"

#define CHUNK_LIMIT (1 * MiB)

void annotate_number(json_t *annotations, const char *key, uint64_t value)
{
	json_object_set_new(annotations, key, json_sprintf("%" PRIu64, value));
}

static void annotate_path(json_t *annotations, const char *key, const char *path)
{
	SCOPED(buffer) encoded = { 0 };

	text_add_percent_encoded(&encoded, path, "/=+,");
	json_object_set_new(annotations, key, json_string(buffer_text(&encoded)));
}

json_t *layer_info_to_json(const struct layer_info *layer, const char *media_type)
{
	json_t *descriptor = descriptor_to_json(&layer->blob), *annotations = json_object();

	json_object_set_new(descriptor, "mediaType", json_string(media_type));
	json_object_set_new(descriptor, "annotations", annotations);
	annotate_number(annotations, ANNOTATION_FORMAT, FORMAT_VERSION);
	annotate_number(annotations, ANNOTATION_FILES, layer->files);
	annotate_number(annotations, ANNOTATION_BYTES, layer->bytes);
	annotate_path(annotations, FIRST, layer->first);
	annotate_path(annotations, LAST, layer->last);
	if (layer->has_times)
		json_object_set_new(annotations, TIMES, json_string("content"));
	if (!layer->check.chunk)
		return descriptor;
	if (*layer->compression)
		json_object_set_new(annotations, COMPRESSION, json_string(layer->compression));
	annotate_number(annotations, METADATA_OFFSET, layer->metadata_offset);
	if (layer->index_offset)
		annotate_number(annotations, INDEX_OFFSET, layer->index_offset);
	annotate_number(annotations, TABLE_OFFSET, layer->check.offset);
	annotate_number(annotations, TABLE_CHUNK, layer->check.chunk);
	json_object_set_new(annotations, TABLE_ROOT, json_string(digest_format(&layer->check.root).text));
	return descriptor;
}

static bool malformed(const char *key, struct error *err)
{
	return error_of_kind(err, ERROR_DAMAGED, "the annotation %s is missing or malformed", key);
}

static bool read_number(const json_t *holder, const char *key, uint64_t *value, struct error *err)
{
	const char *text = manifest_annotation(holder, key);

	return (text && text_to_u64(text, value)) || malformed(key, err);
}

static bool read_path(const json_t *holder, const char *key, char *bound, struct error *err)
{
	AUTO_FREE char *text = string_copy(manifest_annotation(holder, key));

	if (!text || !text_percent_decode(text) || strlen(text) > LAYER_BOUND_LIMIT)
		return malformed(key, err);
	memcpy(bound, text, strlen(text) + 1);
	return true;
}

bool layer_check_version(const json_t *holder, struct error *err)
{
	uint64_t version = 0;

	if (!manifest_annotation(holder, ANNOTATION_FORMAT))
		return true;
	if (!read_number(holder, ANNOTATION_FORMAT, &version, err))
		return false;
	if (version <= FORMAT_VERSION)
		return true;
	error_set(err, "the image has format version %" PRIu64 ", and this databake reads up to version %d", version,
		  FORMAT_VERSION);
	return error_hint(err, "upgrade databake");
}

static bool read_table(struct layer_info *layer, const json_t *descriptor, struct error *err)
{
	struct check_info *check = &layer->check;
	uint64_t chunk = 0;

	if (!manifest_annotation(descriptor, TABLE_OFFSET))
		return true;
	if (manifest_annotation(descriptor, COMPRESSION))
		strncat(layer->compression, manifest_annotation(descriptor, COMPRESSION),
			sizeof(layer->compression) - 1);
	if (!read_number(descriptor, METADATA_OFFSET, &layer->metadata_offset, err) ||
	    !read_number(descriptor, TABLE_OFFSET, &check->offset, err) ||
	    !read_number(descriptor, TABLE_CHUNK, &chunk, err))
		return false;
	if (!digest_parse(&check->root, manifest_annotation(descriptor, TABLE_ROOT)))
		return malformed(TABLE_ROOT, err);
	if (!chunk || chunk > CHUNK_LIMIT || chunk % LAYER_BLOCK)
		return malformed(TABLE_CHUNK, err);
	if (check->offset % LAYER_BLOCK || layer->metadata_offset > check->offset ||
	    layer->index_offset > check->offset)
		return malformed(TABLE_OFFSET, err);
	check->chunk = (uint32_t)chunk;
	if (check->offset > layer->blob.size ||
	    check_layout(check->offset, check->chunk).size != layer->blob.size - check->offset) {
		*check = (struct check_info){ 0 };
		layer->index_offset = 0;
	}
	return true;
}

bool layer_info_from_json(struct layer_info *layer, const json_t *descriptor, struct error *err)
{
	*layer = (struct layer_info){ .ours = manifest_annotation(descriptor, ANNOTATION_FORMAT) != NULL };
	if (!descriptor_from_json(&layer->blob, descriptor, err) || !layer_check_version(descriptor, err))
		return false;
	if (!layer->ours)
		return true;
	layer->has_times = manifest_annotation(descriptor, TIMES) != NULL;
	if (manifest_annotation(descriptor, INDEX_OFFSET) &&
	    !read_number(descriptor, INDEX_OFFSET, &layer->index_offset, err))
		return false;
	return read_number(descriptor, ANNOTATION_FILES, &layer->files, err) &&
	       read_number(descriptor, ANNOTATION_BYTES, &layer->bytes, err) &&
	       read_path(descriptor, FIRST, layer->first, err) && read_path(descriptor, LAST, layer->last, err) &&
	       read_table(layer, descriptor, err);
}

bool layer_may_hold(const struct layer_info *layer, const char *path)
{
	char bound[LAYER_BOUND_LIMIT + 1] = "";

	if (!layer->ours || !*path)
		return true;
	/* Cutting paths to one length keeps their order, so the cut path is compared with the cut bounds. */
	strncat(bound, path, LAYER_BOUND_LIMIT);
	return path_compare(bound, layer->last) <= 0 &&
	       (path_compare(layer->first, bound) <= 0 || path_is_beneath(layer->first, bound));
}

uint32_t layer_node_time(const struct layer_info *layer, const struct node *node)
{
	if (node->type != NODE_FILE || !node->size)
		return FILE_TIME_FIXED;
	return layer->has_times ? node->mtime : file_time_of_hash(hash64(&layer->blob.digest, DIGEST_SIZE));
}
