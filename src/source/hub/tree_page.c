#include "tree_page.h"

#include <jansson.h>
#include <string.h>

#include "databake/base/text.h"

static bool parse_item(struct tree_page *page, const json_t *item, struct error *err)
{
	const char *type = json_string_value(json_object_get(item, "type"));
	const char *path = json_string_value(json_object_get(item, "path"));
	const json_t *lfs = json_object_get(item, "lfs");
	bool is_large = json_is_object(lfs);
	/* The outer oid of a large file is that of its pointer. */
	const char *oid = json_string_value(json_object_get(is_large ? lfs : item, "oid"));
	const json_t *size = json_object_get(is_large ? lfs : item, "size");
	struct hub_file file = { .checksum.kind = is_large ? CHECKSUM_SHA256 : CHECKSUM_GIT_BLOB };

	if (type && !strcmp(type, "directory"))
		return true;
	if (!type || !path || strcmp(type, "file") != 0 || !json_is_integer(size) || json_integer_value(size) < 0)
		return error_set(err, "the listing has an entry%s%s that is no file with a size", path ? ", " : "",
				 path ? path : "");
	if (!oid || !text_from_hex(file.checksum.value.bytes, is_large ? DIGEST_SIZE : SHA1_SIZE, oid))
		file.checksum.kind = CHECKSUM_NONE;
	file.path = string_copy(path);
	file.size = (uint64_t)json_integer_value(size);
	LIST_PUSH(page, file);
	return true;
}

bool tree_page_parse(struct tree_page *page, const struct buffer *json, struct error *err)
{
	json_auto_t *items = json_loadb(buffer_text(json), json->size, 0, NULL);

	if (!json_is_array(items))
		return error_set(err, "the reply is not a JSON list of files");
	for (size_t i = 0; i < json_array_size(items); i++)
		if (!parse_item(page, json_array_get(items, i), err))
			return false;
	return true;
}

void tree_page_release(struct tree_page *page)
{
	for (size_t i = 0; i < page->count; i++)
		free(page->items[i].path);
	free(page->items);
	*page = (struct tree_page){ 0 };
}
