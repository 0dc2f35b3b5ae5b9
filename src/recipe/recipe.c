#include "databake/recipe/recipe.h"

#include <string.h>
#include <sys/stat.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "keys.h"
#include "parse.h"
#include "values.h"

#define RECIPE_SIZE_LIMIT (1 * MiB)
#define SURROGATE_PAIR_LENGTH 12

static const struct option from_option = {
	.name = KEY_FROM, .type = OPTION_TEXT, .offset = offsetof(struct source_options, from), .is_path = true
};
/* Only marks the key: read_sources() takes its value. */
static const struct option sources_option = { .name = KEY_SOURCES, .offset = offsetof(struct build_options, sources) };

struct recipe {
	const struct markup *markup;
	const struct environment *environment;
	const char *dir; /* NULL is the working directory */
	struct build_options *options;
	struct strings *written;
};

static const struct option *option_of(const struct option *table, const struct markup_node *key)
{
	const struct option *own = table == build_option_table ? &sources_option : &from_option;

	return key_is(key->text, own->name) ? own : key_find(table, key->text);
}

/* The first key before `item` that sets the same field, under whatever spelling. */
static const struct markup_node *earlier_key(const struct markup_node *mapping, const struct markup_item *item,
					     const struct option *table, const struct option *option)
{
	for (const struct markup_item *other = mapping->items; other < item; other++) {
		const struct option *known = text_after(other->key->text, "x-") ? NULL : option_of(table, other->key);

		if (known && known->offset == option->offset)
			return other->key;
	}
	return NULL;
}

static bool read_sources(const struct recipe *recipe, const struct markup_node *sources, struct error *err);

static bool apply(const struct recipe *recipe, const struct setting *setting, const struct markup_node *value,
		  struct error *err)
{
	if (setting->option == &sources_option)
		return read_sources(recipe, value, err);
	if (setting->option == &from_option)
		strings_add(recipe->written, value->text);
	return setting_apply(setting, value, err);
}

static bool may_hold_secret(const struct option *of_source)
{
	return of_source == &from_option || of_source->offset == offsetof(struct source_options, headers);
}

static bool is_extension(const struct option *table, const struct markup_node *key)
{
	return table == build_option_table && text_after(key->text, "x-");
}

static bool read_mapping(const struct recipe *recipe, const struct markup_node *mapping, const struct option *table,
			 void *target, struct error *err)
{
	bool top = table == build_option_table;

	/* First, since a line that is indented with Unicode spaces leaves the key above it without its value. */
	for (size_t i = 0; i < mapping->count; i++)
		if (!is_extension(table, mapping->items[i].key) &&
		    !markup_check_spaces(recipe->markup, mapping->items[i].key, err))
			return false;
	for (size_t i = 0; i < mapping->count; i++) {
		const struct markup_item *item = &mapping->items[i];
		/* A source resolves its own paths, from its `dir`. */
		struct setting setting = {
			.markup = recipe->markup,
			.environment = recipe->environment,
			.key = item->key,
			.table = table,
			.option = option_of(table, item->key),
			.target = target,
			.dir = top ? recipe->dir : NULL,
		};

		if (is_extension(table, item->key))
			continue;
		if (!setting.option)
			return key_refuse(recipe->markup, table, item->key, err);
		setting.verbatim = !top && recipe->options->keep_secrets && may_hold_secret(setting.option);

		const struct markup_node *earlier = earlier_key(mapping, item, table, setting.option);

		if (earlier && !item->merged)
			return markup_error(recipe->markup, item->key->line, err,
					    "`%s` sets the same option as `%s` on line %zu", item->key->text,
					    earlier->text, earlier->line);
		if (!earlier && !apply(recipe, &setting, item->value, err))
			return false;
	}
	return true;
}

static bool read_source(const struct recipe *recipe, const struct markup_node *node, struct error *err)
{
	const struct markup_node from = { .text = KEY_FROM, .line = node->line };
	struct markup_item only = { .key = &from, .value = node };
	const struct markup_node short_form = { .kind = MARKUP_MAPPING, .items = &only, .count = 1 };
	struct build_options *options = recipe->options;

	if (text_after(node->text, KEY_FROM ":") || text_after(node->text, KEY_FROM "："))
		return markup_error(recipe->markup, node->line, err,
				    "put an ordinary colon and space after \"" KEY_FROM "\"");
	LIST_PUSH(&options->sources, (struct source_options){ .dir = string_copy(recipe->dir) });

	struct source_options *source = &options->sources.items[options->sources.count - 1];

	if (!read_mapping(recipe, node->kind == MARKUP_MAPPING ? node : &short_form, source_option_table, source, err))
		return false;
	if (source->from)
		return true;
	markup_error(recipe->markup, node->line, err, "this source has no `" KEY_FROM "`");
	return error_hint(err, "add one; each \"- \" starts another source");
}

static bool read_sources(const struct recipe *recipe, const struct markup_node *sources, struct error *err)
{
	if (sources->kind != MARKUP_LIST)
		return markup_is_null(sources) || read_source(recipe, sources, err);
	for (size_t i = 0; i < sources->count; i++)
		if (!read_source(recipe, sources->items[i].value, err))
			return false;
	return true;
}

static char *dir_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? string_copy_n(path, slash == path ? 1 : (size_t)(slash - path)) : NULL;
}

/*
 * JSON writes a character past U+FFFF as two \u escapes, which libyaml refuses. This puts the character in their place.
 */
static void decode_surrogate_pairs(struct buffer *text)
{
	json_auto_t *json = json_loadb(buffer_text(text), text->size, 0, NULL);
	AUTO_FREE char *escaped = json ? buffer_take(text) : NULL;

	for (const char *c = escaped; c && *c;) {
		if (text_after(c, "\\u") && strchr("dD", c[2]) && strchr("89abAB", c[3])) {
			AUTO_FREE char *pair = string_format("\"%.*s\"", SURROGATE_PAIR_LENGTH, c);
			json_auto_t *character = memory_checked(json_loads(pair, JSON_DECODE_ANY, NULL));

			buffer_add_string(text, json_string_value(character));
			c += SURROGATE_PAIR_LENGTH;
		} else {
			size_t length = *c == '\\' ? 2 : 1;

			buffer_add(text, c, length);
			c += length;
		}
	}
}

bool recipe_parse(const char *path, struct buffer *text, const struct environment *environment,
		  struct build_options *into, struct strings *written, struct error *err)
{
	SCOPED(markup) markup = { .path = path };
	AUTO_FREE char *dir = dir_of(path);
	const struct recipe recipe = { &markup, environment, dir, into, written };

	decode_surrogate_pairs(text);
	if (!markup_parse(&markup, text, err))
		return false;

	const struct markup_node *root = markup.root;

	if (root && root->kind != MARKUP_MAPPING) {
		markup_error(&markup, root->line, err, "a recipe is a mapping with keys such as `image` and `sources`");
		return error_hint(err, "write each as \"key: value\", with a space after the colon");
	}
	if (root && !read_mapping(&recipe, root, build_option_table, into, err))
		return false;
	if (into->sources.count)
		return true;
	markup_error(&markup, root ? root->line : 1, err, "the recipe has no sources");
	return error_hint(err, "list them under `sources:`, each as \"- from: SOURCE\"");
}

static bool read_file(const char *path, struct buffer *text, struct error *err)
{
	struct stat status;

	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdin") || (!stat(path, &status) && !S_ISREG(status.st_mode))) {
		error_set(err, "the recipe %s is not a regular file", path);
		return error_hint(
			err, "name the YAML file: its paths start from its directory, and its lock file goes there");
	}
	return file_read_text(path, text, RECIPE_SIZE_LIMIT, err);
}

bool recipe_load(const char *path, const struct environment *environment, struct build_options *into,
		 struct strings *written, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	if (read_file(path, &text, err))
		return recipe_parse(path, &text, environment, into, written, err);
	err->kind = ERROR_USAGE;
	return false;
}
