#include "toml.h"

#include <string.h>

#include "databake/base/text.h"
#include "databake/oci/manifest.h"

#define DEPTH_LIMIT 16
#define BARE_KEY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

static void skip_blanks(const char **at, bool and_lines)
{
	for (;; ++*at) {
		*at += strspn(*at, " \t\r");
		if (**at == '#')
			*at += strcspn(*at, "\n");
		if (!and_lines || **at != '\n')
			return;
	}
}

static bool take(const char **at, const char *word)
{
	skip_blanks(at, false);
	const char *rest = text_after(*at, word);

	*at = rest ? rest : *at;
	return rest != NULL;
}

/* The escapes of a basic string are those of JSON, and a literal string has none. */
static json_t *parse_string(const char **at)
{
	const char *start = *at, *end = start + 1;

	for (; *end && *end != '\n' && *end != *start; end++)
		end += *start == '"' && *end == '\\' && end[1];
	if (*end != *start)
		return NULL;
	*at = end + 1;
	return *start == '"' ? json_loadb(start, (size_t)(*at - start), JSON_DECODE_ANY, NULL)
			     : json_stringn(start + 1, (size_t)(end - start - 1));
}

static json_t *parse_key(const char **at)
{
	skip_blanks(at, false);
	size_t length = strspn(*at, BARE_KEY);

	if (**at == '"' || **at == '\'')
		return parse_string(at);
	*at += length;
	return length ? json_stringn(*at - length, length) : NULL;
}

static json_t *table_in(json_t *table, const json_t *key)
{
	if (key && !json_object_get(table, json_string_value(key)))
		json_object_set_new(table, json_string_value(key), json_object());
	json_t *child = key ? json_object_get(table, json_string_value(key)) : NULL;

	return json_is_object(child) ? child : NULL;
}

/* Follows a dotted key to the table that holds its last part, which it returns. */
static json_t *parse_path(const char **at, json_t **table, unsigned *depth)
{
	for (; *table && ++*depth < DEPTH_LIMIT;) {
		AUTO_JSON json_t *key = parse_key(at);

		if (!take(at, "."))
			return TAKE(key);
		*table = table_in(*table, key);
	}
	return NULL;
}

static json_t *parse_value(const char **at, unsigned depth);

static bool parse_pair(const char **at, json_t *table, unsigned depth)
{
	AUTO_JSON json_t *key = parse_path(at, &table, &depth);

	return key && take(at, "=") && !json_object_get(table, json_string_value(key)) &&
	       json_object_set_new(table, json_string_value(key), parse_value(at, depth)) == 0;
}

/* An array, or an inline table. */
static json_t *parse_list(const char **at, json_t *empty, const char *end, unsigned depth)
{
	AUTO_JSON json_t *list = empty;

	for (bool may_go_on = depth < DEPTH_LIMIT;; may_go_on = take(at, ",")) {
		skip_blanks(at, true);
		if (take(at, end))
			return TAKE(list);
		if (!may_go_on || (json_is_array(list) ? json_array_append_new(list, parse_value(at, depth + 1)) != 0
						       : !parse_pair(at, list, depth)))
			return NULL;
		skip_blanks(at, true);
	}
}

static json_t *parse_value(const char **at, unsigned depth)
{
	const char *start;

	if (take(at, "true"))
		return json_true();
	if (take(at, "false"))
		return json_false();
	if (take(at, "["))
		return parse_list(at, json_array(), "]", depth);
	if (take(at, "{"))
		return parse_list(at, json_object(), "}", depth);
	if (**at == '"' || **at == '\'')
		return parse_string(at);
	json_int_t number = strtoll(start = *at, (char **)at, 10);

	return *at > start ? json_integer(number) : NULL;
}

static bool parse_line(const char **at, json_t *root, json_t **table)
{
	unsigned depth = 0;

	if (!take(at, "["))
		return parse_pair(at, *table, 0);
	*table = root;
	AUTO_JSON json_t *key = parse_path(at, table, &depth);

	return key && (*table = table_in(*table, key)) && take(at, "]");
}

json_t *toml_parse(const char *text, struct error *err)
{
	AUTO_JSON json_t *root = json_object();
	json_t *table = root;
	const char *at = text;
	size_t line = 1;

	do {
		skip_blanks(&at, true);
		if (!*at)
			return TAKE(root);
	} while (parse_line(&at, root, &table) && (take(&at, "\n") || !*at));
	for (; text < at; text++)
		line += *text == '\n';
	error_set(err, "line %zu is not TOML, or sets a key again", line);
	return NULL;
}
