/* A manifest is committed, logged and shown to a whole namespace. What might be a secret is taken for one. */
#include <string.h>
#include <strings.h>

#include "build_private.h"
#include "databake/base/text.h"

static const char *const plain_headers[] = { "accept",  "accept-encoding", "accept-language",
					     "referer", "user-agent",      NULL };
static const char *const plain_parameters[] = { "dl", "download", "inline", "raw", "version", "versionid", NULL };

static bool is_among(const char *text, size_t length, const char *const *words)
{
	for (; *words; words++)
		if (strlen(*words) == length && strncasecmp(text, *words, length) == 0)
			return true;
	return false;
}

static const char *next_variable(const char *text)
{
	while (*text && !text_after(text, "${"))
		text += text_after(text, "$${") ? 3 : 1;
	return *text ? text : NULL;
}

static bool has_variable(const char *text, size_t length)
{
	AUTO_FREE char *part = string_copy_n(text, length);

	return next_variable(part) != NULL;
}

char *needed_variable(const char *text)
{
	for (size_t length; (text = next_variable(text)); text += 2 + length) {
		length = strcspn(text + 2, ":}");
		if (text[2 + length] == '}')
			return string_copy_n(text + 2, length);
	}
	return NULL;
}

static bool has_secret_query(const char *query)
{
	while (*query && *query != '#') {
		size_t length = strcspn(query, "&#");

		if (length && !has_variable(query, length) && !is_among(query, strcspn(query, "=&#"), plain_parameters))
			return true;
		query += length + (query[length] == '&');
	}
	return false;
}

/* The "@" after the credentials, or NULL. Where no port follows a colon, a password does, and it may hold a slash. */
static const char *credentials_end(const char *rest)
{
	size_t authority = strcspn(rest, "/");
	const char *colon = *rest == '[' ? NULL : memchr(rest, ':', authority);
	bool has_password = colon && colon + 1 + strspn(colon + 1, "0123456789") < rest + authority;

	return memrchr(rest, '@', has_password ? strlen(rest) : authority);
}

/* In an HTTP URL, a user without a password is often a token, and a query may be a signature. In other URLs, neither is
 * secret. */
static bool is_secret_url(const char *rest, bool web)
{
	const char *at = credentials_end(rest), *query = rest + strcspn(rest, "?#");
	const char *colon = at ? memchr(rest, ':', (size_t)(at - rest)) : NULL, *secret = colon ? colon : rest;

	if (at && (web || colon) && !has_variable(secret, (size_t)(at - secret)))
		return true;
	return web && *query == '?' && has_secret_query(query + 1);
}

bool holds_secret_url(const char *text)
{
	for (const char *mark = text; (mark = strstr(mark, "://")); mark += 3) {
		size_t before = (size_t)(mark - text);
		bool web = (before >= 4 && !strncasecmp(mark - 4, "http", 4)) ||
			   (before >= 5 && !strncasecmp(mark - 5, "https", 5));
		size_t length = 0;

		/* A row of a link list may have further columns, and a link may have blanks in its path. */
		while (mark[3 + length] && !strchr("\t\r\n\"", mark[3 + length]) &&
		       !text_after(mark + 3 + length, "://"))
			length++;
		AUTO_FREE char *rest = string_copy_n(mark + 3, length);

		/* The rest of a query that holds another URL would be taken for that one's path. */
		if (is_secret_url(rest, web) || (web && mark[3 + length] == ':' && strchr(rest, '?')))
			return true;
	}
	return false;
}

bool is_secret_header(const char *header)
{
	if (is_among(header, strcspn(header, ": "), plain_headers))
		return holds_secret_url(header);
	return !next_variable(header);
}
