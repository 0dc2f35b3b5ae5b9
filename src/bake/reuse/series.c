#include "series.h"

#include <string.h>

#include "databake/base/buffer.h"
#include "databake/base/memory.h"
#include "databake/base/text.h"

#define DIGITS "0123456789"
#define SEPARATORS "._-"
#define MIN_HASH_LENGTH 7

/* The length of the commit hash that is the word at `at`, or 0. `git describe` puts a "g" before it. */
static size_t hash_length(const char *tag, const char *at)
{
	size_t prefix = *at == 'g', length = prefix + strspn(at + prefix, DIGITS "abcdef");

	return (at == tag || strchr(SEPARATORS, at[-1])) && length >= prefix + MIN_HASH_LENGTH &&
			       strchr(SEPARATORS, at[length])
		       ? length
		       : 0;
}

char *series_of(const char *tag)
{
	SCOPED(buffer) series = { 0 };

	buffer_add_string(&series, "");
	for (const char *at = tag; *at;) {
		size_t length = MAX(hash_length(tag, at), strspn(at, DIGITS));

		/* v2 and v2.1 are of one series, so numbers that stand side by side count as one. */
		if (length && series.size > 1 && series.data[series.size - 2] == '#' && strchr(SEPARATORS, at[-1]))
			buffer_truncate(&series, series.size - 2);
		buffer_add(&series, length ? "#" : at, 1);
		at += MAX(length, 1);
	}
	return buffer_take(&series);
}

static bool has_hash(const char *tag)
{
	for (const char *at = tag; *at; at++)
		if (hash_length(tag, at) > strspn(at, DIGITS))
			return true;
	return false;
}

bool series_may_follow(const char *tag, const char *earlier)
{
	return has_hash(tag) || has_hash(earlier) || strverscmp(tag, earlier) > 0;
}

static bool has_word(const char *tag, const char *word)
{
	for (const char *at = tag; *at; at += strspn(at, SEPARATORS DIGITS)) {
		size_t length = strcspn(at, SEPARATORS DIGITS);

		if (length == strlen(word) && strncasecmp(at, word, length) == 0)
			return true;
		at += length;
	}
	return false;
}

bool series_are_splits(const char *a, const char *b)
{
	static const char *const splits[] = { "train", "training", "val",    "valid", "validation", "test", "eval",
					      "dev",   "sample",   "subset", "small", "mini",       "tiny" };

	for (size_t i = 0; i < COUNT_OF(splits); i++)
		if (has_word(a, splits[i]) != has_word(b, splits[i]))
			return true;
	return false;
}
