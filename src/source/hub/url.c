#include "url.h"

#include <string.h>
#include <strings.h>

#include "../common/remote.h"
#include "databake/base/text.h"
#include "databake/tree/path.h"

#define ID_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const char *const types[] = { "datasets", "models", "spaces" };
static const char *const file_pages[] = { "tree", "blob", "resolve", "raw", "blame" };

char *hub_endpoint(const struct environment *environment)
{
	const char *endpoint = environment_get(environment, "HF_ENDPOINT");

	return url_base(endpoint ? endpoint : "https://huggingface.co");
}

/* What follows `word` and its slash, or NULL when the first part of `text` is another. */
static const char *after_part(const char *text, const char *word)
{
	size_t length = strlen(word);

	if (strncasecmp(text, word, length) != 0 || (text[length] && text[length] != '/'))
		return NULL;
	return text + length + (text[length] == '/');
}

static const char *after_file_page(const char *text)
{
	const char *rest = NULL;

	for (size_t i = 0; i < COUNT_OF(file_pages) && !rest; i++)
		rest = after_part(text, file_pages[i]);
	return rest;
}

static const char *after_hub_host(const char *from, const struct environment *environment)
{
	static const char *const sites[] = { "https://huggingface.co", "https://www.huggingface.co", "https://hf.co",
					     "http://huggingface.co", "http://hf.co" };
	AUTO_FREE char *endpoint = hub_endpoint(environment);
	const char *rest = after_part(from, endpoint);

	for (size_t i = 0; i < COUNT_OF(sites) && !rest; i++)
		rest = after_part(from, sites[i]);
	return rest;
}

bool hub_is_url(const char *from, const struct environment *environment)
{
	const char *rest = after_hub_host(from, environment);

	/* The API's own URLs, such as those of converted Parquet files, are plain downloads. */
	return rest && !after_part(rest, "api") && !text_ends_with(rest, ".git");
}

static const char *parse_type(struct hub_url *address, const char *text)
{
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		if (after_part(text, types[i])) {
			address->type = types[i];
			return after_part(text, types[i]);
		}
	}
	address->type = "models";
	return text;
}

/* Returns what follows the id, or NULL if there is none. */
static const char *parse_id(struct hub_url *address, const char *text, bool is_page)
{
	const char *end = text + strspn(text, ID_LETTERS);

	if (end == text || *text == '.')
		return NULL;
	/* datasets/squad/tree/main has an id of one part; datasets/acme/raw/tree/main has not. */
	const char *page = is_page && *end == '/' ? after_file_page(end + 1) : NULL;

	if (*end == '/' && end[1] && !(page && *page && !after_file_page(page))) {
		const char *name = end + 1;

		end = name + strspn(name, ID_LETTERS);
		if (end == name || *name == '.')
			return NULL;
	}
	if (*end && *end != '/' && (is_page || *end != '@'))
		return NULL;
	address->id = string_copy_n(text, (size_t)(end - text));
	return end;
}

static const char *parse_revision(struct hub_url *address, const char *text)
{
	const char *last = text_after(text, "refs/pr/");

	if (!last)
		last = text_after(text, "refs/convert/");
	if (!last)
		last = text;
	last += strcspn(last, "/");
	address->revision = string_copy_n(text, (size_t)(last - text));
	return last;
}

/* In hf://TOKEN@datasets/a/b, the token would be taken for a model, and be shown and sent as one. */
static bool is_no_revision(const char *text)
{
	return strpbrk(text, "?:") || !strcmp(text, "datasets") || !strcmp(text, "huggingface.co") ||
	       !strcmp(text, "hf.co");
}

static bool refuse(struct error *err, const char *why)
{
	error_of_kind(err, ERROR_USAGE, "%s", why);
	return error_hint(err, "write hf://datasets/OWNER/NAME[@REVISION][/PATH], or paste the URL of a repository, "
			       "directory or file");
}

bool hub_url_parse(struct hub_url *address, const char *from, const struct environment *environment, struct error *err)
{
	const char *page = after_hub_host(from, environment);
	const char *rest = page ? page : strncasecmp(from, "hf://", 5) ? NULL : from + 5;

	if (!rest)
		return refuse(err, "it is not a URL on the Hugging Face hub");
	AUTO_FREE char *text = string_copy_n(rest, page ? strcspn(rest, "?#") : strlen(rest));

	if (after_part(text, "buckets") || after_part(text, "collections"))
		return refuse(err, "only repositories can be baked, not buckets or collections");
	if (after_part(text, "dataset"))
		return refuse(err, "the type is spelled \"datasets\"");
	rest = parse_id(address, parse_type(address, text), page);
	if (!rest)
		return refuse(err, "it names no repository");
	if (page && *rest && rest[1]) {
		rest = after_file_page(rest + 1);
		if (!rest)
			return refuse(err, "this page of the hub shows no file or directory");
		rest = parse_revision(address, rest);
	} else if (*rest == '@') {
		rest = parse_revision(address, rest + 1);
	} else {
		address->revision = string_copy("main");
	}
	address->path = string_copy(rest);
	if (is_no_revision(address->revision) ||
	    (text_after(address->id, "hf_") && !strchr(address->id, '/') && strchr(text, '@')))
		return refuse(err, "hf:// takes no credentials or query: a token goes in HF_TOKEN");
	if (!text_percent_decode(address->revision) || (page && !text_percent_decode(address->path)))
		return refuse(err, "it holds a malformed % escape");
	if (!*address->revision || *address->revision == '.')
		return refuse(err, "it names no revision");
	return path_clean(address->path, err) || refuse(err, "its path holds \"..\"");
}

void hub_url_release(struct hub_url *address)
{
	free(address->id);
	free(address->revision);
	free(address->path);
	*address = (struct hub_url){ 0 };
}
