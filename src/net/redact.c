/* URLs in messages and records. A malformed one has no parts, so whatever could be a secret one is dropped. */
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "net.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define HIDDEN "..."
#define MAX_EXTENSION 11

/* The length of "https://", or of "urls:https://". 0 when there is none. */
static size_t scheme_length(const char *text)
{
	const char *start = text_after(text, "urls:") || text_after(text, "image:") ? strchr(text, ':') + 1 : text;
	const char *end = start + strspn(start, LETTERS DIGITS "+-");

	return text_after(end, "://") ? (size_t)(end + 3 - text) : 0;
}

/* The last "@" that may end credentials. That of an image's digest does not. */
static const char *last_at(const char *text)
{
	const char *at = strrchr(text, '@');

	return at && text_after(at, "@sha256:") ? memrchr(text, '@', (size_t)(at - text)) : at;
}

/* Whether a colon in HOST[:PORT] is followed by no port, as in credentials that were cut short. */
static bool has_bad_port(const char *host)
{
	const char *colon = host + strcspn(host, *host == '[' ? "]/?#" : ":/?#");

	colon += *colon == ']';
	return *colon == ':' && !strchr("/?#", colon[1 + strspn(colon + 1, DIGITS)]);
}

/* Whether this is a server's name for sure, and not the start of credentials with a raw "/", "?" or "#" in them. */
static bool is_surely_host(const char *text, const char *host)
{
	static const char *const undotted[] = { "s3://",  "oss://",  "hf://",      "odps://",
						"nfs://", "file://", "git+file://" };
	AUTO_FREE char *authority = string_copy_n(host, strcspn(host, "/?#"));
	size_t name = strcspn(authority, ":");

	if (has_bad_port(host))
		return false;
	if (*host == '[' || url_is_loopback(authority) ||
	    (strspn(authority, DIGITS ".") == name && memchr(authority, '.', name)))
		return true;
	for (size_t i = 0; i < COUNT_OF(undotted); i++)
		if (!strncasecmp(text, undotted[i], strlen(undotted[i])))
			return !authority[name] || (*text == 'n' && !authority[name + 1]);
	return !authority[name] && strchr(authority, '.');
}

/* What lies after `at` and before any parameters, query or fragment. `at` may be NULL. */
static char *after_possible_credentials(const char *text, size_t scheme, const char *at)
{
	const char *end = text + scheme + strcspn(text + scheme, "?#;");

	if (!at || end < at)
		at = end;
	return string_format("%.*s" HIDDEN "%.*s", (int)scheme, text, (int)(end - at), at);
}

/* Most such texts are paths, patterns and the names of images, which are left as they are. */
static char *redact_without_scheme(const char *text)
{
	const char *at = last_at(text), *end = text + strcspn(text, "?#;"), *first_end = text + strcspn(text, "/?#;");
	bool is_web = strstr(text, ":/") || text_after(text, "//") || !strncasecmp(text, "http", 4);
	bool names_host = *text != '.' && *first_end == '/' && text + strcspn(text, ".:") < first_end;

	if (!is_web && (*text == '/' || text_after(text, "./") || text_after(text, "../")) && !strchr(end, '='))
		return string_copy(text);
	if (at && !(text_after(text, "git@") && at == text + 3) &&
	    (is_web || text + strcspn(text, ":") < at ? strpbrk(at, ".:/") || text_after(at, "@localhost") || is_web
						      : at[strcspn(at, ".:")] && strchr(at + strcspn(at, ".:"), '/')))
		return after_possible_credentials(text, 0, at);
	return is_web || names_host || strchr(end, '=') ? string_copy_n(text, (size_t)(end - text)) : string_copy(text);
}

/* Names such as x=1&y=2.png are honest, unless a part of them is called like a secret. */
static bool is_file_name(const char *text, size_t length)
{
	static const char *const words[] = { "token", "sig", "key", "secret", "pass", "auth" };
	AUTO_FREE char *name = string_copy_n(text, length);
	const char *dot = strrchr(name, '.');

	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (strcasestr(name, words[i]))
			return false;
	return dot && strlen(dot + 1) <= MAX_EXTENSION && !strchr(dot, '=');
}

size_t url_path_length(const char *path, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		const char *name = path[i] == '&'                    ? path + i + 1
				   : strncasecmp(path + i, "%3F", 3) ? NULL
								     : path + i + 3;
		const char *end = name ? name + strspn(name, LETTERS DIGITS "-_") : NULL;

		if (end != name && (*end == '=' || !strncasecmp(end, "%3D", 3)) && !is_file_name(path + i, length - i))
			return i;
	}
	return length;
}

char *url_redact(const char *text)
{
	size_t scheme = scheme_length(text);
	const char *rest = text + scheme, *at = last_at(rest),
		   *credentials_end = memrchr(rest, '@', strcspn(rest, "/?#"));
	const char *host = credentials_end ? credentials_end + 1 : rest;

	if (!scheme)
		return redact_without_scheme(text);
	if (text_after(rest, HIDDEN) || (at && at > host && !is_surely_host(text, host)))
		return after_possible_credentials(text, scheme, at);
	if (!credentials_end && has_bad_port(host))
		return after_possible_credentials(text, scheme, NULL);

	size_t length = strcspn(host, "?#;");

	if (memmem(text, scheme, "http", 4))
		length = url_path_length(host, length);
	return string_format("%.*s%.*s", (int)scheme, text, (int)length, host);
}

char *url_redact_path(const char *text)
{
	char *shown = url_redact(text), *host = shown + scheme_length(shown);

	host[strcspn(host, "/")] = '\0';
	return shown;
}

bool url_host_is_hidden(const char *shown)
{
	return strstr(shown, "://" HIDDEN) != NULL;
}

static char *replace_all(const char *text, const char *old, const char *new)
{
	struct buffer out = { 0 };

	for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
		buffer_format(&out, "%.*s%s", (int)(found - text), text, new);
	buffer_add_string(&out, text);
	return buffer_take(&out);
}

static void replace_in(char *field, size_t size, const char *old, const char *new)
{
	AUTO_FREE char *replaced = replace_all(field, old, new);
	size_t length = MIN(strlen(replaced), size - 1);

	memcpy(field, replaced, length);
	field[length] = '\0';
}

void url_hide_in_error(struct error *err, const char *text, const char *shown)
{
	if (strcmp(text, shown) == 0)
		return;
	replace_in(err->message, sizeof(err->message), text, shown);
	replace_in(err->hint, sizeof(err->hint), text, shown);
}

void secrets_add_url(struct strings *secrets, const char *address, const char *shown)
{
	for (const char *piece = address; *piece; piece += strspn(piece, "?#;&/:@")) {
		const char *equals = memchr(piece, '=', strcspn(piece, "?#;&/:@"));
		const char *value = equals ? equals + 1 : piece;
		size_t length = strcspn(value, equals ? "#;&" : "?#;&/:@");
		AUTO_FREE char *secret = string_copy_n(value, length);

		piece = value + length;
		if (strstr(shown, secret) || text_after(secret, "sha256"))
			continue;
		strings_add(secrets, secret);
		if (text_percent_decode(secret))
			strings_add(secrets, secret);
	}
}

char *secrets_hide(const struct strings *secrets, const char *text, size_t minimum)
{
	AUTO_FREE char *clean = string_copy(text);
	struct buffer out = { 0 };

	for (size_t i = 0; i < secrets->count; i++) {
		AUTO_FREE char *before = strlen(secrets->items[i]) < minimum ? NULL : TAKE(clean);

		if (before)
			clean = replace_all(before, secrets->items[i], HIDDEN);
	}
	for (const char *next = clean; *next;) {
		size_t length = strcspn(next, " \t\r\n\"'"), gap = strspn(next + length, " \t\r\n\"'");
		AUTO_FREE char *word = string_copy_n(next, length);
		AUTO_FREE char *shown = strstr(word, "://") || strchr(word, '=') ? url_redact(word) : string_copy(word);

		buffer_format(&out, "%s%.*s", shown, (int)gap, next + length);
		next += length + gap;
	}
	return buffer_take(&out);
}
