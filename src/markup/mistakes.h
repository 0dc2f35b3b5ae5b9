/* What to say of text that is not the YAML that its writer meant. */
#pragma once

#include <yaml.h>

#include "databake/markup/markup.h"

const char *noun_of(const struct markup *markup);
/* Sets the error for a parser that has failed on `text`, and returns false. */
bool explain_syntax_error(const struct markup *markup, const struct buffer *text, const yaml_parser_t *yaml,
			  struct error *err);
bool check_key(const struct markup *markup, const struct markup_node *key, struct error *err);
