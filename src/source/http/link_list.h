/*
 * A link list (urls:FILE) is a table with one URL a line, and optional columns for a file name and a SHA-256. The
 * caller releases the links, even after a failure. Any thread may call.
 */
#pragma once

#include "databake/io/table.h"
#include "link.h"

/* Appends a link for each row. A row that has none is an error, which starts with "line N: ". */
bool link_list_parse(const char *text, struct links *links, struct error *err);
/* The same, from a file. */
bool link_list_load(const char *path, struct links *links, struct error *err);
/* As header_scope_apply(), for the links of one source. */
bool link_list_check_headers(const struct links *links, const struct source_options *options, struct error *err);
