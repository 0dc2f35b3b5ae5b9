#include "rendering.h"

#include <string.h>
#include <strings.h>

#include "cell.h"
#include "databake/base/text.h"

/* Of schema.json and of the way that values are written. */
#define RENDERING_VERSION 1

static const char *text_in(const json_t *column, const char *key)
{
	const char *text = json_string_value(json_object_get(column, key));

	return text ? text : "";
}

static json_t *find_column(const json_t *columns, const char *name)
{
	for (size_t i = 0; i < json_array_size(columns); i++)
		if (!strcasecmp(text_in(json_array_get(columns, i), "name"), name))
			return json_array_get(columns, i);
	return NULL;
}

static bool refuse_name(const json_t *columns, const char *flag, const char *name, struct error *err)
{
	SCOPED(buffer) names = { 0 };

	for (size_t i = 0; i < json_array_size(columns); i++)
		buffer_format(&names, "%s%s", i ? ", " : "", text_in(json_array_get(columns, i), "name"));
	error_of_kind(err, ERROR_USAGE, "%s names \"%s\", which is not a column of the table", flag, name);
	return error_hint(err, "its columns are %s", buffer_text(&names));
}

/* A partition key may be named, and is passed over: the directories hold it in any case. */
static bool pick(json_t *picked, const json_t *schema, const struct strings *lists, const char *flag, struct error *err)
{
	const json_t *columns = json_object_get(schema, "columns");

	for (size_t i = 0; i < lists->count; i++) {
		AUTO_FREE char *list = string_copy(lists->items[i]);

		for (char *rest = list; rest;) {
			const char *name = text_trim(strsep(&rest, ","));
			json_t *column = find_column(columns, name);

			if (!*name || find_column(json_object_get(schema, "partitionKeys"), name))
				continue;
			if (!column)
				return refuse_name(columns, flag, name, err);
			if (find_column(picked, name))
				return error_of_kind(err, ERROR_USAGE, "%s names %s twice", flag, name);
			json_array_append(picked, column);
		}
	}
	return true;
}

static json_t *describe(const json_t *column, bool is_binary)
{
	const char *comment = text_in(column, "comment");
	bool required = json_is_false(json_object_get(column, "isNullable"));

	return json_pack("{s:s, s:s, s:b, s:s*, s:s*}", "name", text_in(column, "name"), "type",
			 text_in(column, "type"), "nullable", !required, "comment", *comment ? comment : NULL,
			 "strings", is_binary ? "base64" : NULL);
}

static bool add_columns(struct rendering *rendering, const json_t *columns, const json_t *binary, struct error *err)
{
	struct type **place = &rendering->columns;

	for (size_t i = 0; i < json_array_size(columns); i++, place = &(*place)->next) {
		const json_t *column = json_array_get(columns, i);
		const char *name = text_in(column, "name");
		bool is_binary = find_column(binary, name);

		*place = type_parse(&rendering->arena, text_in(column, "type"), is_binary, err);
		if (!*place) {
			error_hint(err, "name the other columns with --columns");
			return error_wrap(err, "column %s", name);
		}
		type_set_name(&rendering->arena, *place, name);
		json_array_append_new(json_object_get(rendering->description, "columns"), describe(column, is_binary));
	}
	return true;
}

static void add_header(struct rendering *rendering)
{
	for (const struct type *column = rendering->columns; column; column = column->next) {
		cell_add_csv_text(&rendering->header, column->name, strlen(column->name));
		buffer_add_char(&rendering->header, column->next ? ',' : '\n');
	}
}

bool rendering_make(struct rendering *rendering, const json_t *schema, const struct source_options *options,
		    struct error *err)
{
	const json_t *keys = json_object_get(schema, "partitionKeys");
	json_auto_t *picked = json_array(), *binary = json_array();

	rendering->is_csv = options->table_format == TABLE_CSV;
	rendering->description = json_pack("{s:i, s:s, s:[], s:[]}", "version", RENDERING_VERSION, "format",
					   rendering->is_csv ? "csv" : "jsonl", "columns", "partition_keys");
	if (!pick(picked, schema, &options->columns, "--columns", err) ||
	    !pick(binary, schema, &options->binary_columns, "--binary-columns", err) ||
	    !add_columns(rendering, options->columns.count ? picked : json_object_get(schema, "columns"), binary, err))
		return false;
	if (!rendering->columns)
		return options->columns.count
			       ? error_of_kind(err, ERROR_USAGE,
					       "--columns must name a column that is not a partition key")
			       : error_set(err, "the server describes a table without columns");
	for (const struct type *column = rendering->columns; column && options->columns.count; column = column->next)
		buffer_format(&rendering->picked, "%s%s", column->name, column->next ? "," : "");
	for (size_t i = 0; i < json_array_size(keys); i++)
		json_array_append_new(json_object_get(rendering->description, "partition_keys"),
				      describe(json_array_get(keys, i), false));
	if (rendering->is_csv)
		add_header(rendering);
	return true;
}

void rendering_release(struct rendering *rendering)
{
	json_decref(rendering->description);
	buffer_release(&rendering->picked);
	buffer_release(&rendering->header);
	arena_release(&rendering->arena);
	*rendering = (struct rendering){ 0 };
}
