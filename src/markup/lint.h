/*
 * Explains why a text is not the YAML that its author meant, where libyaml's own message would not help. Any thread may
 * call.
 */
#pragma once

#include <yaml.h>

#include "databake/markup/markup.h"

/* Returns "recipe" or "file", for messages. */
const char *markup_file_noun(const struct markup *markup);
/* Sets the error for a parser that has failed on `text`, and returns false. */
bool markup_explain_syntax_error(const struct markup *markup, const struct buffer *text, const yaml_parser_t *yaml,
				 struct error *err);
/* Fails for a key that is not a scalar, or that is indented with Unicode spaces. */
bool markup_check_key(const struct markup *markup, const struct markup_node *key, struct error *err);
