/* This module expands the braces in a URL, and derives file names from URLs and headers. Any thread may call. */
#pragma once

#include "databake/base/memory.h"

#define BRACES_LIMIT 1000000

/*
 * Appends what a pattern stands for: {000..554} counts, keeping the zeros, and {train,val} lists. Other braces are
 * text. More than BRACES_LIMIT results is ERROR_USAGE, found before any is made.
 */
bool braces_expand(const char *pattern, struct strings *out, struct error *err);

/* The file name in a Content-Disposition value, without any directory, or NULL. The caller frees it. */
char *name_of_disposition(const char *value);
/* The last `parts` parts of a URL's path, decoded; NULL if it does not end in a usable name. The caller frees it. */
char *name_of_url(const char *url, unsigned parts);
/* `extensions` is like ".csv.tsv.". */
bool name_has_extension(const char *name, const char *extensions);
/* Whether it has an extension, and so is unlikely to be a token. */
bool name_ends_like_file(const char *name);
