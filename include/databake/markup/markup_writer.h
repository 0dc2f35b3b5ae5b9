/*
 * Writes a jansson value as YAML that people can read and that every parser reads back the same, under YAML 1.1 or
 * 1.2: a string is left bare only where none could take it for anything else. Keys keep their order. Any thread may
 * call.
 */
#pragma once

#include <jansson.h>

#include "databake/base/buffer.h"

enum markup_form {
	MARKUP_BLOCK,     /* indented lines */
	MARKUP_FLOW,      /* {a: b, c: [d]} */
	MARKUP_JSON,      /* indented lines */
	MARKUP_JSON_LINE, /* {"a": "b"} */
};

struct markup_style {
	enum markup_form form;
	const char *newline;
	const char *step;  /* one level of indentation */
	bool flush_dashes; /* a block list starts in the column of its key, as kubectl prints it */
};
#define MARKUP_STYLE(markup_form) ((struct markup_style){ .form = (markup_form), .newline = "\n", .step = "  " })

/* Adds `value` where `out` ends, with no final newline. Its further lines start with `margin`. */
void markup_add(struct buffer *out, const json_t *value, const struct markup_style *style, const char *margin);
/* The same for "key: value". */
void markup_add_pair(struct buffer *out, const char *key, const json_t *value, const struct markup_style *style,
		     const char *margin);
/* Adds a document in block form with its final newline, after "---" unless `out` is empty. */
void markup_add_document(struct buffer *out, const json_t *value);

/*
 * A new value for a scalar that was read without quotes and is not null. Parsers differ on `0644`, `1e3` and `on`, so
 * these are given no type: they are written again just as they were, and equal no string.
 */
json_t *markup_value_of_bare(const char *text);
/* The text of a string, or of such a value; else NULL. */
const char *markup_text_of(const json_t *value);
