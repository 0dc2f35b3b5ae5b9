/*
 * These functions remove passwords and tokens from a SOURCE as the user typed it, so that it can be shown or stored.
 * Any thread may call.
 */
#pragma once

#include "databake/base/error.h"

/* As url_redact(), for a SOURCE of any kind: a local path and Git's #ref= and path= stay. The caller frees it. */
char *source_redact(const char *from);
/* Redacts `typed` wherever the error quotes it, in case it is a URL that was taken for something else. */
void error_redact(struct error *err, const char *typed);
