#include "databake/net/url.h"

#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"

/* libcurl does the parsing, so that the host we judge is the host it connects to. */
#define PARSE_FLAGS (CURLU_NON_SUPPORT_SCHEME | CURLU_PATH_AS_IS)

/* People paste, and servers redirect to, URLs with raw spaces and UTF-8. A host name is left for IDN. */
static char *encode_raw_bytes(const char *text)
{
	SCOPED(buffer) out = { 0 };
	const char *slashes = strstr(text, "://");
	size_t host_end = 0;

	if (slashes && (size_t)(slashes - text) < strcspn(text, "/?#"))
		host_end = (size_t)(slashes + 3 - text) + strcspn(slashes + 3, "/?#");
	for (size_t i = 0; text[i]; i++) {
		unsigned char c = text[i];

		if (i >= host_end && (c == ' ' || c >= 0x80))
			buffer_format(&out, "%%%02X", c);
		else
			buffer_add_char(&out, text[i]);
	}
	return buffer_take(&out);
}

static void host_to_lower(char *host)
{
	for (; *host; host++)
		if (*host >= 'A' && *host <= 'Z')
			*host += 'a' - 'A';
}

static char *part_of(CURLU *handle, CURLUPart part, unsigned flags)
{
	char *theirs = NULL, *ours;

	curl_url_get(handle, part, &theirs, flags);
	ours = string_copy(theirs);
	curl_free(theirs);
	return ours;
}

static void take_parts(struct url *url, CURLU *handle)
{
	AUTO_FREE char *port = part_of(handle, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);

	url->scheme = part_of(handle, CURLUPART_SCHEME, 0);
	url->user = part_of(handle, CURLUPART_USER, CURLU_URLDECODE);
	url->password = part_of(handle, CURLUPART_PASSWORD, CURLU_URLDECODE);
	url->path = part_of(handle, CURLUPART_PATH, 0);
	url->query = part_of(handle, CURLUPART_QUERY, 0);
	url->host = part_of(handle, CURLUPART_HOST, 0);
	if (!url->host)
		url->host = string_copy("");
	host_to_lower(url->host);
	url->authority = port ? string_format("%s:%s", url->host, port) : string_copy(url->host);
}

bool url_parse(struct url *url, const char *text, struct error *err)
{
	AUTO_FREE char *encoded = encode_raw_bytes(text);
	AUTO_FREE char *shown = NULL;
	CURLU *handle = curl_url();
	CURLUcode code = curl_url_set(handle, CURLUPART_URL, encoded, PARSE_FLAGS);

	*url = (struct url){ 0 };
	if (code == CURLUE_OK)
		take_parts(url, handle);
	curl_url_cleanup(handle);
	if (code == CURLUE_OK)
		return true;
	shown = url_redact(text);
	error_set(err, "%s is not a valid URL: %s", shown, curl_url_strerror(code));
	return false;
}

char *url_format(const struct url *url)
{
	return string_format("%s://%s%s%s%s", url->scheme, url->authority, url->path, url->query ? "?" : "",
			     url->query ? url->query : "");
}

void url_release(struct url *url)
{
	free(url->scheme);
	free(url->user);
	free(url->password);
	free(url->host);
	free(url->authority);
	free(url->path);
	free(url->query);
	*url = (struct url){ 0 };
}

char *url_resolve(const char *base, const char *target)
{
	AUTO_FREE char *from = encode_raw_bytes(base);
	AUTO_FREE char *to = encode_raw_bytes(target);
	CURLU *handle = curl_url();
	char *resolved = NULL;

	if (curl_url_set(handle, CURLUPART_URL, from, PARSE_FLAGS) == CURLUE_OK &&
	    curl_url_set(handle, CURLUPART_URL, to, PARSE_FLAGS) == CURLUE_OK)
		resolved = part_of(handle, CURLUPART_URL, 0);
	curl_url_cleanup(handle);
	return resolved;
}

/* Whether one link's parameters, which *cursor is moved past, name the relation "next" among others. */
static bool link_is_next(const char **cursor)
{
	const char *at = *cursor;
	bool next = false;

	for (at += strspn(at, " \t;"); *at && *at != ','; at += strspn(at, " \t;")) {
		size_t length = strcspn(at, "=;, \t");
		bool is_relation = length == 3 && strncasecmp(at, "rel", 3) == 0;
		const char *end;
		bool quoted;

		at += length + strspn(at + length, " \t");
		if (*at != '=')
			continue;
		at += 1 + strspn(at + 1, " \t");
		quoted = *at == '"';
		at += quoted;
		end = at + strcspn(at, quoted ? "\"" : ";,");
		for (; is_relation && at < end; at += MAX(length, 1)) {
			length = strcspn(at, " \t\";,");
			next |= length == 4 && strncasecmp(at, "next", 4) == 0;
		}
		at = end + (quoted && *end);
	}
	*cursor = at;
	return next;
}

char *url_next_link(const char *base, const char *link_header)
{
	for (const char *at = link_header; at && (at = strchr(at, '<'));) {
		size_t length = strcspn(at + 1, ">");
		AUTO_FREE char *target = string_copy_n(at + 1, length);

		at += 1 + length;
		if (!*at++)
			break;
		if (link_is_next(&at))
			return url_resolve(base, target);
	}
	return NULL;
}

void url_add_field(struct buffer *form, const char *name, const char *value)
{
	if (!value || !*value)
		return;
	buffer_format(form, "%s%s=", form->size ? "&" : "", name);
	text_add_percent_encoded(form, value, "");
}

char *url_with_query(const char *text, const char *name, const char *value)
{
	SCOPED(buffer) out = { 0 };

	buffer_add(&out, text, strcspn(text, "#"));
	buffer_format(&out, "%c%s=", strchr(buffer_text(&out), '?') ? '&' : '?', name);
	text_add_percent_encoded(&out, value, ":/,");
	return buffer_take(&out);
}

bool url_same_origin(const char *a, const char *b)
{
	SCOPED(url) first = { 0 };
	SCOPED(url) second = { 0 };
	struct error ignored;

	return url_parse(&first, a, &ignored) && url_parse(&second, b, &ignored) &&
	       strcmp(first.scheme, second.scheme) == 0 && strcmp(first.authority, second.authority) == 0;
}

bool url_is_loopback(const char *authority)
{
	AUTO_FREE char *host = string_copy_n(authority, strcspn(authority, ":/?#"));

	host_to_lower(host);
	return text_after(authority, "[::1]") || strcmp(host, "localhost") == 0 || text_ends_with(host, ".localhost") ||
	       (text_after(host, "127.") && !host[strspn(host, "0123456789.")]);
}

char *url_base(const char *text)
{
	AUTO_FREE char *authority = string_copy_n(text, strcspn(text, "/"));
	const char *scheme = strstr(text, "://") ? "" : url_is_loopback(authority) ? "http://" : "https://";
	size_t length = strlen(text);

	while (length && text[length - 1] == '/')
		length--;
	return string_format("%s%.*s", scheme, (int)length, text);
}
