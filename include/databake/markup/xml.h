/* This module reads the XML replies of S3, STS and MaxCompute. Any thread may call. */
#pragma once

#include <stdint.h>

#include "databake/base/buffer.h"

/*
 * Called as each element starts, with the names and values of its attributes in turn, then NULL. The root has depth 0.
 */
typedef void xml_opener(void *context, unsigned depth, const char *name, const char **attributes);
/* Called as each element ends, with its text if it has no children. */
typedef void xml_visitor(void *context, unsigned depth, const char *name, const char *text);
/* `open` may be NULL. False when the document is cut or malformed. */
bool xml_walk(const struct buffer *document, xml_opener *open, xml_visitor *visit, void *context);

/* The text of the first element called `name`, at any depth; NULL if there is none. The caller frees it. */
char *xml_find(const struct buffer *document, const char *name);
