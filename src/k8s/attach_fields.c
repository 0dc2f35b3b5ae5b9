/* Reading and changing the fields of objects that users wrote, and that may have any shape. */
#include "attach.h"

/* Items are looked up by name, one by one. */
#define LIST_LIMIT 1024

const char *field_text(const json_t *object, const char *key)
{
	const char *text = markup_text_of(json_object_get(object, key));

	return text ? text : "";
}

/* The list's size if no item has the name. */
static size_t position_of(const json_t *list, const char *name)
{
	size_t i = 0;

	while (i < json_array_size(list) && strcmp(field_text(json_array_get(list, i), "name"), name) != 0)
		i++;
	return i;
}

json_t *list_named(const json_t *list, const char *name)
{
	return json_array_get(list, position_of(list, name));
}

json_t *field_named(const json_t *object, const char *key, const char *name)
{
	return list_named(json_object_get(object, key), name);
}

void field_put_named(json_t *object, const char *key, json_t *item)
{
	json_t *list = k8s_list_at(object, key);
	size_t position = position_of(list, field_text(item, "name"));

	if (position == json_array_size(list)) {
		json_array_append_new(list, item);
		return;
	}
	json_object_set(item, "name", json_object_get(json_array_get(list, position), "name"));
	json_array_set_new(list, position, item);
}

void field_remove_named(json_t *object, const char *key, const char *name)
{
	json_t *list = json_object_get(object, key);

	if (json_array_remove(list, position_of(list, name)) == 0 && !json_array_size(list))
		json_object_del(object, key);
}

void field_remove_inner(json_t *object, const char *key, const char *inner)
{
	json_t *mapping = json_object_get(object, key);

	if (json_object_del(mapping, inner) == 0 && !json_object_size(mapping))
		json_object_del(object, key);
}

void field_set_text(json_t *object, const char *key, const char *text)
{
	if (strcmp(field_text(object, key), text) == 0)
		return;
	if (*text)
		json_object_set_new(object, key, json_string(text));
	else
		json_object_del(object, key);
}

bool field_check_mapping(const json_t *object, const char *key, struct error *err)
{
	const json_t *value = json_object_get(object, key);

	if (!value || json_is_null(value) || json_is_object(value))
		return true;
	error_of_kind(err, ERROR_USAGE, "`%s` is not a mapping", key);
	return error_hint(err, "check its indentation, and that it has no \"- \" before its keys");
}

bool field_check_list(const json_t *object, const char *key, struct error *err)
{
	const json_t *value = json_object_get(object, key);
	bool good = !value || json_is_null(value) || json_is_array(value);

	if (json_array_size(value) > LIST_LIMIT)
		return error_of_kind(err, ERROR_USAGE, "`%s` has more than %d items", key, LIST_LIMIT);
	for (size_t i = 0; i < json_array_size(value); i++)
		good = good && json_is_object(json_array_get(value, i));
	if (good)
		return true;
	error_of_kind(err, ERROR_USAGE, "`%s` is not a list of mappings", key);
	return error_hint(err, "start each of its items with \"- \", as in \"- name: x\"");
}

void attach_warn(struct attachment *attachment, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *line = string_vformat(format, arguments);
	va_end(arguments);
	if (strings_contain(&attachment->warnings_given, line))
		return;
	strings_add(&attachment->warnings_given, line);
	report_warning(attachment->report, "%s", line);
}
