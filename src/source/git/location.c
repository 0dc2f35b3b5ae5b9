#include <string.h>
#include <strings.h>

#include "databake/base/text.h"
#include "databake/net/url.h"
#include "url.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-"

static bool has_scheme(const char *url, const char *scheme)
{
	return strncasecmp(url, scheme, strlen(scheme)) == 0 && text_after(url + strlen(scheme), "://");
}

/* The colon of "[user@]host:path", or NULL. */
static const char *scp_colon(const char *url)
{
	const char *mark = url + strcspn(url, "/:[");

	if (*mark == '[' && strchr(mark, ']'))
		mark = strchr(mark, ']') + 1;
	return *mark == ':' && !text_after(mark, "://") ? mark : NULL;
}

bool git_url_is_local(const char *url)
{
	return has_scheme(url, "file") || url[strcspn(url, "/:")] != ':';
}

static bool is_plain_word(const char *word, const char *allowed)
{
	return *word && *word != '-' && !word[strspn(word, allowed)];
}

/* It would be taken for a part of the path: shown in messages, and sent to a host that is named after the user. */
static bool refuse_password(struct error *err)
{
	error_set(err, "the URL seems to hold a password, which only https:// takes");
	return error_hint(err,
			  "write https://USER:TOKEN@HOST/PATH; in the path of ssh:// or file://, write an @ as %%40");
}

static bool parse_ssh_authority(struct git_location *location, char *authority, struct error *err)
{
	char *at = strrchr(authority, '@');
	char *host = at ? at + 1 : authority;
	char *bracket = *host == '[' ? strchr(host, ']') : NULL;
	char *colon = strchr(bracket ? bracket : host, ':');

	if (at)
		location->user = string_copy_n(authority, at - authority);
	if (colon) {
		location->port = string_copy(colon + 1);
		*colon = 0;
	}
	location->protocol = PROTOCOL_SSH;
	location->host = bracket ? string_copy_n(host + 1, bracket - host - 1) : string_copy(host);
	if (location->port && !is_plain_word(location->port, DIGITS)) {
		error_set(err, "the SSH port is not a number");
		return error_hint(err, "write either git@HOST:PATH or git+ssh://git@HOST/PATH");
	}
	/* ssh expands the user and host into the shell commands of its configuration. */
	if (!is_plain_word(location->host, NAME_CHARACTERS ":") ||
	    (location->user && !is_plain_word(location->user, NAME_CHARACTERS "@+")))
		return error_set(err, "the SSH user or host is not a valid name");
	if (!*location->path || *location->path == '-')
		return error_set(err, "the path of the repository is empty or starts with a dash");
	return true;
}

static bool parse_ssh_url(struct git_location *location, const char *authority, struct error *err)
{
	const char *path = authority + strcspn(authority, "/");
	AUTO_FREE char *copy = string_copy_n(authority, path - authority);

	if (strchr(path, '@') && strchr(copy, ':') && !strchr(copy, '@'))
		return refuse_password(err);
	location->path = string_copy(text_after(path, "/~") ? path + 1 : path);
	if (!text_percent_decode(location->path))
		return error_set(err, "the path holds a bad escape: write a percent sign as %%25");
	return parse_ssh_authority(location, copy, err);
}

static bool parse_http(struct git_location *location, const char *text, struct error *err)
{
	SCOPED(url) url = { 0 };

	if (!url_parse(&url, text, err))
		return false;
	location->protocol = PROTOCOL_HTTP;
	location->user = TAKE(url.user);
	location->password = TAKE(url.password);
	location->url = string_format("%s://%s%s", url.scheme, url.authority, url.path);
	for (size_t end = strlen(location->url); location->url[end - 1] == '/'; end--)
		location->url[end - 1] = 0;
	return true;
}

bool git_location_parse(struct git_location *location, const char *url, struct error *err)
{
	const char *colon = scp_colon(url);

	if (has_scheme(url, "https") || has_scheme(url, "http"))
		return parse_http(location, url, err);
	if (strchr(url, '?') && (has_scheme(url, "file") || !git_url_is_local(url))) {
		error_set(err, "a Git URL takes no query");
		return error_hint(err, "in the path of ssh:// or file://, write a ? as %%3F");
	}
	if (has_scheme(url, "ssh") || has_scheme(url, "git+ssh"))
		return parse_ssh_url(location, strstr(url, "://") + 3, err);
	if (git_url_is_local(url)) {
		bool encoded = has_scheme(url, "file");

		location->protocol = PROTOCOL_LOCAL;
		location->path = string_copy(encoded ? url + strlen("file://") : url);
		if (encoded && strchr(location->path + strcspn(location->path, ":/"), '@') &&
		    location->path[strcspn(location->path, ":/")] == ':')
			return refuse_password(err);
		if (encoded && !text_percent_decode(location->path))
			return error_set(err, "the path holds a bad escape: write a percent sign as %%25");
		return *location->path || error_set(err, "the URL names no repository");
	}
	/* "helper::address" would have git run a program. */
	if (!colon || colon[1] == ':') {
		AUTO_FREE char *shown = url_redact(url);

		error_set(err, "Git is read over https, http, ssh or file, not %.*s", (int)strcspn(shown, ":"), shown);
		return error_hint(err,
				  "use another URL, or map this one with `git config --global url.NEW.insteadOf OLD`");
	}
	AUTO_FREE char *authority = string_copy_n(url, colon - url);

	const char *at = strchr(colon, '@');

	if (at && (!strchr(authority, '@') || strchr(at, ':')))
		return refuse_password(err);
	location->path = string_copy(colon + 1);
	return parse_ssh_authority(location, authority, err);
}

void git_location_release(struct git_location *location)
{
	free(location->url);
	free(location->user);
	free(location->password);
	free(location->host);
	free(location->port);
	free(location->path);
	*location = (struct git_location){ 0 };
}

char *git_url_redact(const char *url)
{
	SCOPED(git_location) location = { 0 };
	struct error ignored;

	/* Only HTTP takes a secret. The user of an SSH URL is none, and is needed to get there. */
	if (git_location_parse(&location, url, &ignored) && location.protocol != PROTOCOL_HTTP)
		return string_copy(url);
	return url_redact(url);
}

/* The length of what "../" may not remove: the scheme and host. */
static size_t root_length(const char *url)
{
	const char *mark = strstr(url, "://"), *colon = scp_colon(url);

	if (colon)
		return colon + 1 - url;
	return mark ? (size_t)(mark + 3 - url) + strcspn(mark + 3, "/") : 0;
}

static char *resolve_relative(const char *parent_url, const char *relative, struct error *err)
{
	size_t root = root_length(parent_url), end = strlen(parent_url);

	for (; text_after(relative, "./") || text_after(relative, "../"); relative = strchr(relative, '/') + 1) {
		while (end > root && parent_url[end - 1] == '/')
			end--;
		if (relative[1] != '.')
			continue;
		if (end == root) {
			error_set(err, "its URL climbs above the root of its parent's");
			return NULL;
		}
		while (end > root && parent_url[end - 1] != '/')
			end--;
	}
	bool joined = (end && parent_url[end - 1] == '/') || (end == root && scp_colon(parent_url));

	return string_format("%.*s%s%s", (int)end, parent_url, joined ? "" : "/", relative);
}

/* Dots could lead out of a directory that the user's insteadOf rule maps a host to. */
static bool has_parent_part(const char *url)
{
	AUTO_FREE char *decoded = string_format("%s/", url);

	return !text_percent_decode(decoded) || strstr(decoded, "/../") || strstr(decoded, ":../");
}

char *git_url_of_submodule(const char *parent_url, const char *written, struct error *err)
{
	bool relative = text_after(written, "./") || text_after(written, "../");
	AUTO_FREE char *url = relative ? resolve_relative(parent_url, written, err) : string_copy(written);

	if (url && !git_url_is_local(parent_url) && (git_url_is_local(url) || has_parent_part(url))) {
		AUTO_FREE char *shown = git_url_redact(url);

		error_set(err, "a remote repository may not name a path on this machine: %s", shown);
		return NULL;
	}
	return TAKE(url);
}
