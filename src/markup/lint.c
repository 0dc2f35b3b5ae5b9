#include "lint.h"

#include <string.h>

#include "databake/base/text.h"

#define TEMPLATE_HINT "if the file is a template, as of Helm, render it first"
#define QUOTE_HINT "put a value in quotes if it starts with one of * ! & [ { @ %% or holds \": \""
#define UNICODE_SPACE_MESSAGE "the line holds a no-break space, or another that is not ordinary: type its spaces again"

static const char *const unicode_spaces[] = { "\u00a0", "\u2002", "\u2003", "\u2007",       "\u2009",
					      "\u200b", "\u202f", "\u3000", BYTE_ORDER_MARK };

bool markup_error(const struct markup *markup, size_t line, struct error *err, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *message = string_vformat(format, arguments);
	va_end(arguments);
	return error_of_kind(err, ERROR_USAGE, "%s:%zu: %s", markup->path, line, message);
}

const char *markup_key_for_message(const struct markup_node *key)
{
	return strlen(key->text) > 64 || strpbrk(key->text, ":@?=") ? "..." : key->text;
}

const char *markup_file_noun(const struct markup *markup)
{
	return markup->foreign ? "file" : "recipe";
}

static bool starts_with_unicode_space(const char *text)
{
	for (size_t i = 0; i < COUNT_OF(unicode_spaces); i++)
		if (text_after(text, unicode_spaces[i]))
			return true;
	return false;
}

bool markup_has_unicode_space_at_edge(const char *text)
{
	for (size_t i = 0; i < COUNT_OF(unicode_spaces); i++)
		if (text_ends_with(text, unicode_spaces[i]))
			return true;
	return starts_with_unicode_space(text);
}

static size_t line_of_offset(const struct buffer *text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < MIN(offset, text->size); i++)
		line += text->data[i] == '\n' || (text->data[i] == '\r' && text->data[i + 1] != '\n');
	return line;
}

/* What an editor or a paste has left in a line, where YAML's own complaint would be no help. */
static const char *stray_character(const char *line)
{
	const char *content = line + strspn(line, " -"), *colon = strchr(content, ':');

	if (text_after(line, "```"))
		return "the line is a Markdown code fence: remove it";
	if (text_after(line, BYTE_ORDER_MARK))
		return "the line starts with a byte order mark, as when files are joined: remove it";
	if (*content == '\t' && !content[strspn(content, " \t")])
		return "the line is blank but for a tab: delete the tab";
	if (*content == '\t')
		return "the line is indented with a tab: YAML takes only spaces";
	if (starts_with_unicode_space(content) || (colon && starts_with_unicode_space(colon + 1)))
		return UNICODE_SPACE_MESSAGE;
	if (text_after(content, "//") || text_after(content, "/*"))
		return "the line is a comment as in JavaScript: start it with #, or remove it";
	if (text_after(content, "– ") || text_after(content, "— ") || text_after(content, "• "))
		return "the line starts with a long dash or a bullet: an item starts with \"- \"";
	if (!colon && *content != '#' && strstr(content, "："))
		return "the line holds a full-width colon: write \": \"";
	return NULL;
}

/* The parser may notice only on the line after the cause. */
static bool explain_stray_character(const struct markup *markup, const struct buffer *whole, size_t noticed,
				    struct error *err)
{
	AUTO_FREE char *copy = string_copy(buffer_text(whole));
	char *cursor = copy;
	const char *text;

	for (size_t line = 1; line <= noticed && (text = text_next_line(&cursor)); line++) {
		if (line + 1 >= noticed && stray_character(text)) {
			markup_error(markup, line, err, "%s", stray_character(text));
			return true;
		}
	}
	return false;
}

/* The offending line is not quoted, as it may hold a secret. */
bool markup_explain_syntax_error(const struct markup *markup, const struct buffer *text, const yaml_parser_t *yaml,
				 struct error *err)
{
	const char *problem = yaml->problem ? yaml->problem : "out of memory";
	size_t line = yaml->problem_mark.line + 1;

	if (yaml->error == YAML_READER_ERROR) {
		markup_error(markup, line_of_offset(text, yaml->problem_offset), err, "not text: %s", problem);
		return error_hint(err, "save the %s as UTF-8", markup_file_noun(markup));
	}
	if (explain_stray_character(markup, text, line, err))
		return false;
	if (yaml->context && yaml->context_mark.line + 1 != line)
		markup_error(markup, line, err, "not valid YAML: %s (%s from line %zu)", problem, yaml->context,
			     yaml->context_mark.line + 1);
	else
		markup_error(markup, line, err, "not valid YAML: %s", problem);
	if (markup->foreign && strstr(buffer_text(text), "{{"))
		return error_hint(err, TEMPLATE_HINT "; else check the indentation");
	if (markup->foreign && strstr(problem, "<document start>"))
		return error_hint(err, "put \"---\" between documents, also between those in JSON");
	if (strstr(problem, "escape") || strstr(problem, "hexdecimal"))
		return error_hint(err, "put a value with backslashes in single quotes");
	return error_hint(err, "check the indentation, and " QUOTE_HINT);
}

bool markup_check_spaces(const struct markup *markup, const struct markup_node *key, struct error *err)
{
	if (!key->plain || !markup_has_unicode_space_at_edge(key->text))
		return true;
	return markup_error(markup, key->line, err, "%s",
			    text_after(key->text, BYTE_ORDER_MARK) ? stray_character(key->text)
								   : UNICODE_SPACE_MESSAGE);
}

/*
 * Unicode spaces that were meant as indentation become a part of the key, which then lands in another mapping. A recipe
 * has its keys checked later, where it is known which are free text.
 */
bool markup_check_key(const struct markup *markup, const struct markup_node *key, struct error *err)
{
	if (key->kind != MARKUP_TEXT) {
		markup_error(markup, key->line, err, "a key must be a word");
		return markup->foreign ? error_hint(err, TEMPLATE_HINT) : error_hint(err, QUOTE_HINT);
	}
	return !markup->foreign || !starts_with_unicode_space(key->text) || markup_check_spaces(markup, key, err);
}
