/*
 * This converts the names of archive members from another character set to UTF-8, through iconv. Only one thread may
 * use it at a time.
 */
#pragma once

#include "databake/base/memory.h"

struct charset;

/* `name` is one that iconv knows. */
struct charset *charset_open(const char *name, struct error *err);
/* The name in UTF-8, which the caller frees; NULL when it is not valid in the charset. */
char *charset_decode(struct charset *charset, const char *name);
void charset_close(struct charset *charset);
DEFINE_AUTO(charset, charset_close)
