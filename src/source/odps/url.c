#include "url.h"

#include <string.h>
#include <strings.h>

#include "databake/base/text.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define HIVE_ESCAPED "\"#%'*/:=?[\\]^{\x7f"

static void add_escaped(struct buffer *out, const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c < ' ' || strchr(HIVE_ESCAPED, *c))
			buffer_format(out, "%%%02X", *c);
		else
			buffer_add_char(out, (char)*c);
	}
}

char *partition_spec_dir(const struct partition_spec *spec)
{
	struct buffer dir = { 0 };

	for (size_t i = 0; i < spec->keys.count; i++) {
		add_escaped(&dir, spec->keys.items[i]);
		buffer_add_char(&dir, '=');
		add_escaped(&dir, spec->values.items[i]);
		buffer_add_char(&dir, '/');
	}
	return buffer_take(&dir);
}

const char *partition_spec_value(const struct partition_spec *spec, const char *key)
{
	for (size_t i = 0; i < spec->keys.count; i++)
		if (!strcasecmp(spec->keys.items[i], key))
			return spec->values.items[i];
	return NULL;
}

void partition_spec_release(struct partition_spec *spec)
{
	strings_release(&spec->keys);
	strings_release(&spec->values);
}

static bool is_name(const char *text)
{
	return text && *text && !text[strspn(text, NAME_LETTERS)];
}

/* SQL writes dt='1'. */
static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("'\"", *text) || text[length - 1] != *text)
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static bool add_pair(struct partition_spec *spec, char *pair, struct error *err)
{
	char *value = pair, *key = text_trim(strsep(&value, "="));

	value = value ? unquote(text_trim(value)) : NULL;
	if (strpbrk(key, "?#;"))
		return error_of_kind(err, ERROR_USAGE, "odps:// takes no query: keys go in the environment");
	if (!value || !*key || !*value)
		return error_of_kind(err, ERROR_USAGE, "a partition is written as KEY=VALUE, and \"%s\" is not", key);
	if (!text_percent_decode(key) || !text_percent_decode(value))
		return error_of_kind(err, ERROR_USAGE, "a %% in a partition must be written as %%25");
	if (partition_spec_value(spec, key))
		return error_of_kind(err, ERROR_USAGE, "the partition key %s is given twice", key);
	strings_add(&spec->keys, key);
	strings_add(&spec->values, value);
	return true;
}

static bool parse_names(struct table_url *address, char **rest)
{
	char *word, *table;

	address->project = string_copy(strsep(rest, "/"));
	word = strsep(rest, "/");
	if (word && !strcmp(word, "schemas")) {
		address->schema = string_copy(strsep(rest, "/"));
		word = strsep(rest, "/");
	}
	table = strsep(rest, "/");
	if (table && !address->schema && strchr(table, '.'))
		address->schema = string_copy(strsep(&table, "."));
	address->table = string_copy(table);
	return word && !strcmp(word, "tables") && is_name(address->project) && is_name(table) &&
	       (!address->schema || is_name(address->schema));
}

bool table_url_parse(struct table_url *address, const char *from, struct error *err)
{
	const char *mark = strstr(from, "://");
	AUTO_FREE char *text = string_copy(mark ? mark + 3 : "");
	char *rest = text;

	/* The text is not shown: some tools put keys into such a URL. */
	if (!parse_names(address, &rest)) {
		error_of_kind(err, ERROR_USAGE, "odps:// is not followed by a project and a table");
		return error_hint(err, "write odps://PROJECT/tables/TABLE[/KEY=VALUE...]; a server goes in --endpoint, "
				       "and keys in the environment");
	}
	while (rest) {
		char *pair = strsep(&rest, "/,");

		if (*pair && !add_pair(&address->wanted, pair, err))
			return false;
	}
	return true;
}

void table_url_release(struct table_url *address)
{
	free(address->project);
	free(address->schema);
	free(address->table);
	partition_spec_release(&address->wanted);
	*address = (struct table_url){ 0 };
}
