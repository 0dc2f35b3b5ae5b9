#include "url.h"

#include <string.h>
#include <strings.h>

#include "../kinds.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

/* A URL cut at "?" and "#". The texts lie in `text`. */
struct pieces {
	char *text;
	char *query, *fragment;
};

static void pieces_release(struct pieces *pieces)
{
	free(pieces->text);
}

static char *cut_at(char *text, char mark)
{
	char *found = strchr(text, mark);

	if (!found)
		return NULL;
	*found = 0;
	return found + 1;
}

static char *after_scheme(char *text, const char *scheme)
{
	return strncasecmp(text, scheme, strlen(scheme)) == 0 ? text + strlen(scheme) : NULL;
}

static char *web_authority(char *text)
{
	char *authority = after_scheme(text, "https://");

	return authority ? authority : after_scheme(text, "http://");
}

static struct pieces split(const char *from)
{
	struct pieces pieces = { .text = string_copy(from) };

	pieces.fragment = cut_at(pieces.text, '#');
	if (web_authority(pieces.text))
		pieces.query = cut_at(pieces.text, '?');
	for (size_t end = strlen(pieces.text); end && pieces.text[end - 1] == '/'; end--)
		pieces.text[end - 1] = 0;
	return pieces;
}

static bool host_is(const char *authority, const char *name)
{
	const char *end = authority + strcspn(authority, "/"), *host = end;

	while (host > authority && host[-1] != '@')
		host--;

	if (strncasecmp(host, "www.", 4) == 0)
		host += 4;
	return (size_t)(end - host) == strlen(name) && strncasecmp(host, name, strlen(name)) == 0;
}

/* The REF/PATH in "/tree/REF/PATH" and its like. */
static const char *page_of(const char *rest)
{
	const char *page = text_after(rest, "/tree/");

	return page ? page : text_after(rest, "/blob/");
}

/* Where the repository's name ends in the URL of a web page of it, or NULL for any other URL. */
static char *find_pasted(const struct pieces *pieces, const char **page)
{
	char *authority = web_authority(pieces->text);
	char *owner = authority ? strchr(authority, '/') : NULL;
	char *name = owner ? strchr(owner + 1, '/') : NULL;

	/* With ?raw=true the URL is a plain download. */
	if (!name || (pieces->query && strstr(pieces->query, "raw=")))
		return NULL;
	if (host_is(authority, "github.com") || host_is(authority, "gitee.com")) {
		char *end = name + 1 + strcspn(name + 1, "/");

		*page = page_of(end);
		return !*end || *page ? end : NULL;
	}
	/* GitLab nests groups, and marks the end of the name. That mark also gives away a self-hosted one. */
	char *mark = strstr(name, "/-/");

	*page = mark ? page_of(mark + 2) : NULL;
	if (mark)
		return *page ? mark : NULL;
	if (!host_is(authority, "gitlab.com") || text_after(owner, "/api/") || text_after(owner, "/-/") ||
	    strstr(name, "/uploads/") || strstr(name, "/raw/"))
		return NULL;
	return strchr(name, 0);
}

static bool is_clone_url(const struct pieces *pieces)
{
	char *text = pieces->text;
	size_t before_path = strcspn(text, "/:");
	bool scp_like = text[before_path] == ':' && memchr(text, '@', before_path);

	if (after_scheme(text, "ssh://") || (scp_like && text_after(text, "git@")))
		return true;
	return text_ends_with(text, ".git") && !pieces->query &&
	       (scp_like || web_authority(text) || after_scheme(text, "file://") || after_scheme(text, "git://"));
}

static bool has_git_prefix(const char *from)
{
	return strncasecmp(from, "git+", 4) == 0 && text_after(from + strcspn(from, ":/"), "://");
}

bool git_is_url(const char *from)
{
	SCOPED(pieces) pieces = split(from);
	const char *page;

	return has_git_prefix(from) || is_clone_url(&pieces) || find_pasted(&pieces, &page);
}

static bool parse_fragment(struct git_url *address, char *fragment, struct error *err)
{
	for (char *next; fragment && *fragment; fragment = next) {
		next = cut_at(fragment, '&');
		char *value = cut_at(fragment, '=');
		char **field = strcmp(fragment, "ref") == 0    ? &address->ref
			       : strcmp(fragment, "path") == 0 ? &address->path
							       : NULL;

		/* It is not quoted: it may be the rest of a password. */
		if (!field || !value) {
			error_set(err, "what follows the # is not ref=… or path=…");
			return error_hint(err, "end the URL as in #ref=v1.0&path=data/train, and write a # in a "
					       "password as %%23");
		}
		if (*field)
			return error_set(err, "%s= is given twice", fragment);
		if (!text_percent_decode(value))
			return error_set(err, "%s= holds a bad escape: write a percent sign as %%25", fragment);
		if (!*value && field == &address->ref)
			return error_set(err, "ref= is empty: name a branch, tag or commit, or leave it out");
		*field = string_copy(value);
	}
	return !address->path || path_clean(address->path, err);
}

static bool parse(struct git_url *address, const char *from, struct error *err)
{
	bool prefixed = has_git_prefix(from);
	SCOPED(pieces) pieces = split(prefixed ? from + strlen("git+") : from);
	const char *page = NULL;
	char *end = find_pasted(&pieces, &page);

	if (end) {
		address->page = string_copy(page);
		*end = 0;
		/* A browser adds anchors such as #readme. */
		if (!prefixed && pieces.fragment && !strchr(pieces.fragment, '='))
			pieces.fragment = NULL;
	} else if (pieces.query) {
		error_set(err, "a Git URL takes no query");
		return error_hint(err, "put the ref and path after a #, as in #ref=v1.0&path=data/train");
	}
	address->url = string_copy(pieces.text);
	if (!parse_fragment(address, pieces.fragment, err))
		return false;
	if (address->page && (address->ref || address->path))
		return error_set(err, "the URL already names a ref and a path: drop what follows the #");
	if (address->page && !text_percent_decode(address->page))
		return error_set(err, "the path holds a bad escape: write a percent sign as %%25");

	SCOPED(git_location) location = { 0 };

	return (!address->page || path_clean(address->page, err)) && git_location_parse(&location, address->url, err);
}

bool git_url_parse(struct git_url *address, const char *from, struct error *err)
{
	if (parse(address, from, err))
		return true;
	err->kind = ERROR_USAGE;
	return false;
}

char *git_url_format(const struct git_url *address)
{
	AUTO_FREE char *url = git_url_redact(address->url);
	SCOPED(buffer) text = { 0 };

	buffer_format(&text, "%s%s", strstr(url, "://") ? "git+" : "", url);
	if (address->page) {
		bool marked = !host_is(web_authority(url), "github.com") && !host_is(web_authority(url), "gitee.com");

		buffer_add_string(&text, marked ? "/-/tree/" : "/tree/");
		text_add_percent_encoded(&text, address->page, "/");
	}
	if (address->ref) {
		buffer_add_string(&text, "#ref=");
		text_add_percent_encoded(&text, address->ref, "/");
	}
	if (address->path && *address->path) {
		buffer_add_string(&text, address->ref ? "&path=" : "#path=");
		text_add_percent_encoded(&text, address->path, "/");
	}
	return buffer_take(&text);
}

void git_url_release(struct git_url *address)
{
	free(address->url);
	free(address->ref);
	free(address->path);
	free(address->page);
	*address = (struct git_url){ 0 };
}
