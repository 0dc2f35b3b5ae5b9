/*
 * The identity of a URL is the part that selects a file, without the signatures and expiry times that only grant access
 * to it. Two URLs with one identity count as the same file. Any thread may call.
 */
#pragma once

#include "databake/base/memory.h"

/*
 * The scheme, host, path and query, without signatures and expiry times. Whatever is not known to be one of those
 * stays, so the result may hold secrets: it is only for hashing. The caller frees it.
 */
char *identity_of_url(const char *text);
/* Whether a redirect's target seems to hold a token that we do not know, and so to differ from one day to the next. */
bool identity_is_temporary(const char *target, const char *asked);
/* Whether the URL has a signature, a token or an expiry time. */
bool identity_may_expire(const char *url);
/* Whether the URL may be a ticket for one download. The signatures that we know are good until they expire. */
bool identity_may_work_once(const char *url);
