/* Makes the recipe's JSON Schema from the option tables. With --print it writes it out instead of testing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "databake/bake/build.h"

#define SCHEMA_FILE "docs/databake.schema.json"
#define REFER(name) json_pack("{s:s}", "$ref", "#/definitions/" name)

static json_t *either(json_t *a, json_t *b)
{
	return json_pack("{s:[o, o]}", "anyOf", a, b);
}

static json_t *one_or_many(json_t *item)
{
	return json_pack("{s:[O, {s:[s, s], s:o}]}", "anyOf", item, "type", "array", "null", "items", item);
}

static json_t *number_schema(const struct option *option, const char *type)
{
	return json_pack("{s:s, s:I, s:I}", "type", type, "minimum", (json_int_t)option->min, "maximum",
			 (json_int_t)option->max);
}

static json_t *choice_schema(const struct option *option)
{
	json_t *choices = json_array();

	for (const char *const *choice = option->choices; *choice; choice++)
		json_array_append_new(choices, json_string(*choice));
	return json_pack("{s:o}", "enum", choices);
}

static json_t *value_schema(const struct option *table, const struct option *option)
{
	bool headers = table == source_option_table && option->offset == offsetof(struct source_options, headers);

	switch (option->type) {
	case OPTION_SWITCH:
	case OPTION_PRESET:
		return either(json_pack("{s:s}", "type", "boolean"), REFER("variable"));
	case OPTION_TEXT:
		return json_pack("{s:[o]}", "allOf", REFER("text"));
	case OPTION_LIST:
		return one_or_many(headers ? either(REFER("text"), REFER("mapping")) : REFER("text"));
	case OPTION_PAIRS:
		return one_or_many(either(REFER("pair"), REFER("mapping")));
	case OPTION_NUMBER:
		return either(number_schema(option, "integer"), REFER("variable"));
	case OPTION_SIZE:
		return json_pack("{s:[o, o, o]}", "anyOf", number_schema(option, "integer"), REFER("size"),
				 REFER("variable"));
	default:
		return either(choice_schema(option), REFER("variable"));
	}
}

static void add_key(json_t *keys, const char *name, const char *help, json_t *schema)
{
	json_t *described = json_pack("{s:s}", "description", help);

	json_object_update_new(described, schema);
	json_object_set_new(keys, name, described);
}

static void add_rows(json_t *keys, const struct option *table)
{
	for (const struct option *option = table; option->name; option++) {
		if (option->flag_only)
			continue;

		json_t *schema = value_schema(table, option);

		if (option->implied)
			json_array_append_new(json_object_get(schema, "anyOf"), json_pack("{s:s}", "type", "boolean"));
		add_key(keys, option->name, option->help, schema);
	}
}

static json_t *definitions(void)
{
	json_t *keys = json_object();
	json_t *all =
		json_pack("{s:{s:[s, s, s], s:i}}", "text", "type", "string", "number", "boolean", "minLength", 1);

	json_object_set_new(all, "variable", json_pack("{s:s, s:s}", "type", "string", "pattern", "\\$\\{\\w+"));
	json_object_set_new(all, "pair", json_pack("{s:s, s:s}", "type", "string", "pattern", "^[^=]+=|\\$\\{\\w+"));
	json_object_set_new(
		all, "size",
		json_pack("{s:s, s:s}", "type", "string", "pattern", "^[0-9]+(\\.[0-9]+)? ?([KMGTkmgt][Ii]?)?[Bb]?$"));
	json_object_set_new(all, "mapping",
			    json_pack("{s:s, s:{s:[s, s, s, s]}}", "type", "object", "additionalProperties", "type",
				      "string", "number", "boolean", "null"));
	add_key(keys, "from", "A path or an address, spelled as a SOURCE is on the command line",
		json_pack("{s:[o]}", "allOf", REFER("text")));
	add_rows(keys, source_option_table);
	json_object_set_new(
		all, "source",
		either(REFER("text"), json_pack("{s:s, s:[s], s:b, s:o}", "type", "object", "required", "from",
						"additionalProperties", false, "properties", keys)));
	return all;
}

static json_t *recipe_schema(void)
{
	json_t *keys = json_object();

	add_key(keys, "image", "The image's name, or a list of names", one_or_many(REFER("text")));
	add_key(keys, "sources", "Where the files come from",
		json_pack("{s:s, s:i, s:o}", "type", "array", "minItems", 1, "items", REFER("source")));
	add_rows(keys, build_option_table);
	return json_pack("{s:s, s:s, s:s, s:[s], s:b, s:{s:{}}, s:o, s:o}", "$schema",
			 "http://json-schema.org/draft-07/schema#", "title", "databake recipe", "type", "object",
			 "required", "sources", "additionalProperties", false, "patternProperties", "^x-", "properties",
			 keys, "definitions", definitions());
}

static void the_shipped_schema_is_that_of_the_option_tables(void **state)
{
	json_auto_t *shipped = json_load_file(SCHEMA_FILE, JSON_REJECT_DUPLICATES, NULL);
	json_auto_t *made = recipe_schema();

	(void)state;
	if (!json_equal(shipped, made))
		fail_msg("run: build/tests/unit/recipe_schema --print >" SCHEMA_FILE);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(the_shipped_schema_is_that_of_the_option_tables) };

	if (argc > 1 && !strcmp(argv[1], "--print")) {
		json_auto_t *schema = recipe_schema();

		return json_dumpf(schema, stdout, JSON_INDENT(2)) || puts("") < 0;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
