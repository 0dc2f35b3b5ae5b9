#include "shown.h"

#include <string.h>

#include "databake/base/json_name.h"

/* For a name that is not UTF-8, `key`_hex holds its exact bytes. */
static void json_set_name(json_t *object, const char *key, const char *name)
{
	json_object_set_new(object, key, json_of_name(name));
	if (!text_is_utf8(name)) {
		AUTO_FREE char *hex_key = string_format("%s_hex", key);
		AUTO_FREE char *hex = memory_zeroed(strlen(name) + 1, 2);

		text_to_hex(hex, name, strlen(name));
		json_object_set_new(object, hex_key, json_string(hex));
	}
}

json_t *json_of_node(const struct node *node)
{
	static const char *const types[] = {
		[NODE_FILE] = "file", [NODE_DIR] = "folder", [NODE_SYMLINK] = "symlink", [NODE_SPECIAL] = "special"
	};
	json_t *json = json_object();

	json_set_name(json, "path", node->path);
	json_object_set_new(json, "type", json_string(types[node->type]));
	if (node->type == NODE_FILE) {
		json_object_set_new(json, "size", json_integer((json_int_t)node->size));
		json_object_set_new(json, "executable", json_boolean(node->executable));
	}
	if (node->type == NODE_SYMLINK)
		json_set_name(json, "target", node->target);
	return json;
}

void add_pairs(struct buffer *out, json_t *object)
{
	const char *key, *separator = "";
	json_t *value;

	json_object_foreach(object, key, value)
	{
		buffer_format(out, "%s%s=%s", separator, key, json_string_value(value));
		separator = ", ";
	}
}

void add_source(struct buffer *out, const json_t *source)
{
	const char *revision = json_string_value(json_object_get(source, "revision"));

	buffer_add_string(out, json_string_value(json_object_get(source, "uri")));
	if (revision)
		buffer_format(out, " at %s", revision);
}

struct short_text shown_number(const json_t *object, const char *key, struct short_text (*format)(uint64_t))
{
	const json_t *number = json_object_get(object, key);

	return json_is_integer(number) ? format(json_integer_value(number)) : (struct short_text){ "-" };
}
