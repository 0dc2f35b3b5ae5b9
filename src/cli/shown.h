/* These functions format the parts of an image for the results that commands print. */
#pragma once

#include <jansson.h>

#include "databake/base/text.h"
#include "databake/layer/node.h"

/* A node as `ls --json` and `diff --json` show it, as a new object. */
json_t *json_of_node(const struct node *node);
/* Adds "a=1, b=2" for an object of strings. */
void add_pairs(struct buffer *out, json_t *object);
/* Adds the URI of one of a description's sources, with its revision. */
void add_source(struct buffer *out, const json_t *source);
/* A count of a description, or "-" where that is null. */
struct short_text shown_number(const json_t *object, const char *key, struct short_text (*format)(uint64_t));
