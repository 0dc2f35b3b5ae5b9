#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "databake/markup/markup_writer.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BARE LETTERS "0123456789_./@=+-"

static bool is_typed_word(const char *text)
{
	static const char *const words[] = { "y",     "n",    "yes",  "no",    "on",    "off", "true",
					     "false", "null", ".inf", "-.inf", "+.inf", ".nan" };

	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (!strcasecmp(text, words[i]))
			return true;
	return false;
}

/* Numbers, dates and YAML's indicators all start with something other than a letter, a slash or a flag's dashes. */
static bool may_be_bare(const char *text, enum markup_form form)
{
	const char *start = text_after(text, "--") ? text + 2 : text;

	if (form == MARKUP_JSON || form == MARKUP_JSON_LINE || !strspn(start, LETTERS "/") || text_ends_with(text, ":"))
		return false;
	return !is_typed_word(text) && !text[strspn(text, form == MARKUP_BLOCK ? BARE ":" : BARE)];
}

/* What YAML forbids or takes for a line break, and what is unsafe on a terminal. */
static bool needs_escape(uint32_t code)
{
	return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
	       (code >= 0x2066 && code <= 0x2069) || code == 0xFEFF || code == 0xFFFE || code == 0xFFFF;
}

/* Uses only the escapes that JSON and YAML share. */
static void add_text(struct buffer *out, const char *text, enum markup_form form)
{
	if (may_be_bare(text, form)) {
		buffer_add_string(out, text);
		return;
	}
	buffer_add_char(out, '"');
	for (size_t length; *text; text += length) {
		length = MAX(text_utf8_length(text, 4), 1);
		uint32_t code = text_utf8_code(text, length);

		if (*text == '"' || *text == '\\' || *text == '\n')
			buffer_format(out, "\\%c", *text == '\n' ? 'n' : *text);
		else if (needs_escape(code))
			buffer_format(out, "\\u%04x", code);
		else
			buffer_add(out, text, length);
	}
	buffer_add_char(out, '"');
}

static size_t size_of(const json_t *value)
{
	return json_array_size(value) + json_object_size(value);
}

static void add_separator(struct buffer *out, const struct markup_style *style, const char *margin, bool first)
{
	if (!first && style->form != MARKUP_BLOCK)
		buffer_add_char(out, ',');
	if (style->form == MARKUP_JSON || (style->form == MARKUP_BLOCK && !first))
		buffer_format(out, "%s%s", style->newline, margin);
	else if (!first)
		buffer_add_char(out, ' ');
}

static void add_items(struct buffer *out, const json_t *value, const struct markup_style *style, const char *margin)
{
	bool block = style->form == MARKUP_BLOCK;
	AUTO_FREE char *after_dash = string_format("%s%s", margin, block ? "  " : "");
	const char *key;
	json_t *item;
	size_t i = 0;

	json_object_foreach((json_t *)value, key, item)
	{
		add_separator(out, style, margin, !i++);
		markup_add_pair(out, key, item, style, margin);
	}
	json_array_foreach(value, i, item)
	{
		add_separator(out, style, margin, !i);
		buffer_add_string(out, block ? "- " : "");
		markup_add(out, item, style, after_dash);
	}
}

/* No string of a YAML file holds a NUL, so one in front marks what is to be written as it was. */
json_t *markup_value_of_bare(const char *text)
{
	SCOPED(buffer) marked = { 0 };
	uint64_t number;
	bool numeric = strspn(text, "0123456789") || (strspn(text, "+-.") && strspn(text + 1, "0123456789."));

	if (!strcmp(text, "true") || !strcmp(text, "false"))
		return json_boolean(*text == 't');
	if ((*text != '0' || !text[1]) && text_to_u64(text, &number) && number <= INT64_MAX)
		return json_integer((json_int_t)number);
	if (!is_typed_word(text) && (!numeric || text[strspn(text, "0123456789abcdefABCDEFxXoOtTZ_.:+-")]))
		return json_string_nocheck(text);
	buffer_extend(&marked, 1);
	buffer_add_string(&marked, text);
	return json_stringn_nocheck(marked.data, marked.size);
}

const char *markup_text_of(const json_t *value)
{
	const char *text = json_string_value(value);

	return json_string_length(value) && !*text ? text + 1 : text;
}

void markup_add(struct buffer *out, const json_t *value, const struct markup_style *style, const char *margin)
{
	if (json_string_length(value) && !*json_string_value(value)) {
		buffer_add_string(out, markup_text_of(value));
	} else if (json_is_string(value)) {
		add_text(out, json_string_value(value), style->form);
	} else if (!size_of(value)) {
		AUTO_FREE char *text = memory_checked(json_dumps(value, JSON_ENCODE_ANY));

		buffer_add_string(out, text);
	} else if (style->form == MARKUP_BLOCK) {
		add_items(out, value, style, margin);
	} else {
		AUTO_FREE char *inner = string_format("%s%s", margin, style->step);

		buffer_add_char(out, json_is_array(value) ? '[' : '{');
		add_items(out, value, style, inner);
		add_separator(out, style, margin, true);
		buffer_add_char(out, json_is_array(value) ? ']' : '}');
	}
}

void markup_add_pair(struct buffer *out, const char *key, const json_t *value, const struct markup_style *style,
		     const char *margin)
{
	bool below = style->form == MARKUP_BLOCK && size_of(value);
	bool deeper = below && !(style->flush_dashes && json_is_array(value));
	AUTO_FREE char *inner = string_format("%s%s", margin, deeper ? style->step : "");

	add_text(out, key, style->form);
	buffer_format(out, ":%s%s", below ? style->newline : " ", below ? inner : "");
	markup_add(out, value, style, inner);
}

void markup_add_document(struct buffer *out, const json_t *value)
{
	buffer_add_string(out, out->size ? "---\n" : "");
	markup_add(out, value, &MARKUP_STYLE(MARKUP_BLOCK), "");
	buffer_add_char(out, '\n');
}
