#include "databake/image/sizes.h"

#include <string.h>

#include "databake/base/hash_table.h"
#include "databake/base/json_name.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"
#include "layer_reader.h"

/* What is longer is the tail of a name with a dot in it, such as a hash or a date. */
#define EXTENSION_LIMIT 12

struct group {
	char *name;
	uint64_t files, bytes;
};

static struct hash_key name_of(const void *context, const void *item)
{
	const struct group *group = item;

	(void)context;
	return (struct hash_key){ group->name, strlen(group->name) };
}

/* The sizes in a damaged layer can add up to more than JSON's integers hold. */
static void add_to(struct group *group, uint64_t files, uint64_t bytes)
{
	group->files += files;
	group->bytes += MIN(bytes, INT64_MAX - group->bytes);
}

static void count_file(struct hash_table *groups, const char *name, size_t length, uint64_t size)
{
	struct group *found = hash_table_find(groups, (struct hash_key){ name, length });
	struct group fresh = { found ? NULL : string_copy_n(name, length) };

	add_to(found ? found : &fresh, 1, size);
	if (!found)
		hash_table_add(groups, &fresh);
}

/* Where the extension of the first `length` bytes starts, at its dot; `length` if there is none. */
static size_t extension_start(const char *name, size_t length)
{
	const char *dot = memrchr(name, '.', length);
	size_t start = dot ? (size_t)(dot - name) : 0, rest = length - start - 1;

	/* A first dot hides a file, and digits alone number its parts. */
	return start && rest <= EXTENSION_LIMIT && strspn(name + start + 1, "0123456789") < rest ? start : length;
}

/* A compressor's extension says little without the one before it, as in ".csv.gz". */
static void count_type(struct hash_table *types, const struct node *file)
{
	static const char *const compressed[] = { ".gz", ".bz2", ".xz", ".zst", ".lz4" };
	AUTO_FREE char *name = string_copy(path_name(file->path));
	size_t length = strlen(name), last = extension_start(name, length), start = last;

	for (char *c = name; *c; c++)
		if (*c >= 'A' && *c <= 'Z')
			*c += 'a' - 'A';
	for (size_t i = 0; i < COUNT_OF(compressed); i++)
		if (strcmp(name + last, compressed[i]) == 0)
			start = extension_start(name, last);
	count_file(types, name + start, length - start, file->size);
}

static int largest_first(const void *left, const void *right)
{
	const struct group *a = left, *b = right;

	return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes) : strcmp(a->name, b->name);
}

static json_t *describe_group(const struct group *group)
{
	return json_pack("{s:o, s:I, s:I}", "name", group->name ? json_of_name(group->name) : json_null(), "files",
			 (json_int_t)group->files, "bytes", (json_int_t)group->bytes);
}

/* Releases the groups. */
static json_t *rows_of(struct hash_table *groups)
{
	AUTO_FREE struct group *sorted = memory_zeroed(groups->count + 1, sizeof(*sorted));
	json_t *rows = json_array();
	struct group rest = { 0 };

	for (size_t i = 0, position = 0; i < groups->count; i++)
		sorted[i] = *(struct group *)hash_table_next(groups, &position);
	qsort(sorted, groups->count, sizeof(*sorted), largest_first);
	for (size_t i = 0; i < groups->count; i++) {
		if (i < SIZE_GROUP_LIMIT)
			json_array_append_new(rows, describe_group(&sorted[i]));
		else
			add_to(&rest, sorted[i].files, sorted[i].bytes);
		free(sorted[i].name);
	}
	if (rest.files)
		json_array_append_new(rows, describe_group(&rest));
	hash_table_release(groups);
	return rows;
}

json_t *image_sizes(struct image *image, struct error *err)
{
	SCOPED(node_list) owner = { 0 };
	SCOPED(node_list) nodes = { 0 };
	const struct node *root = image_find(image, "/", true, &owner, err);
	struct hash_table dirs = HASH_TABLE(struct group, name_of, NULL), types = dirs;
	struct group all = { 0 };

	if (!root || !image_list(image, root, true, &nodes, err))
		return NULL;
	for (size_t i = 0; i < nodes.count; i++) {
		const struct node *node = nodes.items[i];
		const char *slash = strchr(node->path, '/');

		if (node->type != NODE_FILE)
			continue;
		add_to(&all, 1, node->size);
		count_file(&dirs, node->path, slash ? (size_t)(slash - node->path) : 0, node->size);
		count_type(&types, node);
	}
	return json_pack("{s:I, s:I, s:o, s:o}", "files", (json_int_t)all.files, "bytes", (json_int_t)all.bytes,
			 "directories", rows_of(&dirs), "types", rows_of(&types));
}

bool image_lists_cheaply(const struct image *image)
{
	for (size_t i = 0; i < image->layer_count; i++) {
		const struct layer_info *layer = &image->layers[i];

		if (layer_kind(layer) != LAYER_FILESYSTEM || (!layer->check.chunk && !layer->is_file))
			return false;
	}
	return true;
}
