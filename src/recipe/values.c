#include "values.h"

#include <string.h>
#include <strings.h>

#include "databake/bake/build.h"
#include "databake/base/text.h"
#include "databake/source/redact.h"
#include "databake/tree/path.h"
#include "keys.h"
#include "lint.h"
#include "variables.h"

static bool refuse(const struct setting *setting, const struct markup_node *value, const char *problem,
		   struct error *err)
{
	return markup_error(setting->markup, value->line, err, "`%s` %s", setting->key->text, problem);
}

/* Gives an error that is already set the place of `value`. */
static bool locate(const struct setting *setting, const struct markup_node *value, struct error *err)
{
	err->kind = ERROR_USAGE;
	return error_wrap(err, "%s:%zu: %s", setting->markup->path, value->line, setting->key->text);
}

static char *expand(const struct setting *setting, const struct markup_node *value, struct error *err)
{
	if (value->kind != MARKUP_TEXT) {
		refuse(setting, value,
		       value->kind == MARKUP_LIST ? "has a list where one value belongs"
						  : "has a mapping where one value belongs",
		       err);
		error_hint(err, "check the indentation, and put a value in quotes if it starts with [ or { or holds "
				"\": \"");
		return NULL;
	}

	char *text =
		setting->verbatim ? string_copy(value->text) : variables_expand(value->text, setting->environment, err);

	if (!text)
		locate(setting, value, err);
	return text;
}

static bool parse_truth(const char *text, bool *truth)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (!strcasecmp(text, words[i])) {
			*truth = i % 2;
			return true;
		}
	}
	return false;
}

static bool set(const struct setting *setting, const struct markup_node *value, const char *text, struct error *err)
{
	if (option_set(setting->option, setting->target, text, err))
		return true;
	/* The message quotes the value. Where the environment gave some of it, get the message for what was written. */
	if (*text && strstr(value->text, "${") && option_set(setting->option, setting->target, value->text, err))
		error_set(err, "the value is not valid once its variables are filled in");
	error_redact(err, value->text);
	return locate(setting, value, err);
}

/* `unpack: false` means `no-unpack: true`. */
static bool set_switch(const struct setting *setting, const struct markup_node *value, const char *text,
		       struct error *err)
{
	const struct option *option = setting->option;
	bool on;

	if (!parse_truth(text, &on))
		return refuse(setting, value, "takes true or false", err);
	if (!on)
		option = key_opposite(setting->table, option);
	return !option || option_set(option, setting->target, NULL, err) || locate(setting, value, err);
}

static bool set_path(const struct setting *setting, const struct markup_node *value, const char *text,
		     struct error *err)
{
	const char *home = environment_get(setting->environment, "HOME"), *in_home = text_after(text, "~/");
	AUTO_FREE char *path = NULL;

	if (in_home && home)
		path = path_join(home, in_home);
	else if (setting->dir && *text != '/')
		path = path_join(setting->dir, text);
	return set(setting, value, path ? path : text, err);
}

static bool sets_source_field(const struct setting *setting, size_t offset)
{
	return setting->table == source_option_table && setting->option->offset == offset;
}

/* What joins the two sides where an option also takes a mapping; NULL for the others. */
static const char *pair_separator(const struct setting *setting)
{
	if (sets_source_field(setting, offsetof(struct source_options, headers)))
		return ": ";
	return setting->option->type == OPTION_PAIRS ? "=" : NULL;
}

static enum value_use use_of(const struct setting *setting, const char *text)
{
	if (sets_source_field(setting, offsetof(struct source_options, include)) ||
	    sets_source_field(setting, offsetof(struct source_options, exclude)))
		return VALUE_GLOB;
	if (setting->table == build_option_table && setting->option->offset == offsetof(struct build_options, output))
		return VALUE_LAYOUT;
	if (sets_source_field(setting, offsetof(struct source_options, into)) ||
	    (setting->option->is_path && !strstr(text, "://")))
		return VALUE_PATH;
	return VALUE_WORD;
}

/* Labels, annotations and headers are free text. */
static bool lint(const struct setting *setting, const struct markup_node *value, struct error *err)
{
	struct lint_finding finding = lint_value(value, use_of(setting, value->text));

	if (!finding.problem || pair_separator(setting))
		return true;
	refuse(setting, value, finding.problem, err);
	return error_hint(err, "%s", finding.hint);
}

static bool apply_one(const struct setting *setting, const struct markup_node *value, struct error *err)
{
	const struct option *option = setting->option;
	AUTO_FREE char *text = expand(setting, value, err);
	bool on;

	if (!text || !lint(setting, value, err))
		return false;
	if (markup_is_null(value) || (option->is_path && !*text)) {
		refuse(setting, value, "has no value", err);
		return error_hint(err,
				  "give it one or remove it; put a value in quotes if it is null or starts with #");
	}
	if (option->type == OPTION_SWITCH || option->type == OPTION_PRESET)
		return set_switch(setting, value, text, err);
	if (option->implied && parse_truth(text, &on) && strcmp(text, "1"))
		return !on || set(setting, value, option->implied, err);
	return option->is_path ? set_path(setting, value, text, err) : set(setting, value, text, err);
}

static bool apply_pairs(const struct setting *setting, const struct markup_node *mapping, struct error *err)
{
	const char *separator = pair_separator(setting);

	for (size_t i = 0; i < mapping->count; i++) {
		const struct markup_item *pair = &mapping->items[i];
		AUTO_FREE char *text = expand(setting, pair->value, err);

		if (!text || !markup_check_spaces(setting->markup, pair->key, err))
			return false;
		if (!*pair->key->text || strchr(pair->key->text, *separator))
			return markup_error(setting->markup, pair->key->line, err,
					    "a name in `%s` cannot be empty or hold \"%c\"", setting->key->text,
					    *separator);

		AUTO_FREE char *joined = string_format("%s%s%s", pair->key->text, separator, text);

		if (!set(setting, pair->value, joined, err))
			return false;
	}
	return true;
}

static bool apply_item(const struct setting *setting, const struct markup_node *value, struct error *err)
{
	if (value->kind == MARKUP_MAPPING && pair_separator(setting))
		return apply_pairs(setting, value, err);
	return apply_one(setting, value, err);
}

bool setting_apply(const struct setting *setting, const struct markup_node *value, struct error *err)
{
	if (setting->option->type != OPTION_LIST && setting->option->type != OPTION_PAIRS)
		return apply_one(setting, value, err);
	/* As when every item has been commented out. */
	if (markup_is_null(value))
		return true;
	if (value->kind != MARKUP_LIST)
		return apply_item(setting, value, err);
	for (size_t i = 0; i < value->count; i++)
		if (!apply_item(setting, value->items[i].value, err))
			return false;
	return true;
}
