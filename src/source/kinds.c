#include "kinds.h"

#include <string.h>
#include <strings.h>

#include "common/remote.h"
#include "git/url.h"
#include "hub/url.h"

static bool is_stdin(const char *from)
{
	return strcmp(from, "-") == 0;
}

/* The first row that fits wins: a web URL may be a Git repository's before it is a plain download. */
static const struct kind {
	const char *prefix;
	bool (*fits)(const char *from);
	source_constructor *open;
} kinds[] = {
	{ NULL, is_stdin, stdin_source_open },  { "hf://", NULL, hub_source_open },
	{ "gs://", NULL, gcs_source_open },     { "az://", azure_is_url, azure_source_open },
	{ NULL, git_is_url, git_source_open },  { "http://", NULL, http_source_open },
	{ "https://", NULL, http_source_open }, { "urls:", NULL, links_source_open },
	{ "s3://", NULL, s3_source_open },      { "oss://", NULL, s3_source_open },
	{ "nfs://", NULL, nfs_source_open },    { "odps://", NULL, odps_source_open },
	{ "ftp://", NULL, http_source_open },   { "ftps://", NULL, http_source_open },
};

static const struct kind *find_kind(const char *from, const struct environment *environment)
{
	if (hub_is_url(from, environment))
		from = "hf://";
	for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
		if ((kind->prefix && strncasecmp(from, kind->prefix, strlen(kind->prefix)) == 0) ||
		    (kind->fits && kind->fits(from)))
			return kind;
	return NULL;
}

/* The LFS server of a repository that is reached by SSH is on its host. */
static char *git_header_url(const char *from)
{
	SCOPED(git_url) address = { 0 };
	SCOPED(git_location) location = { 0 };
	struct error ignored;

	if (!git_url_parse(&address, from, &ignored) || !git_location_parse(&location, address.url, &ignored))
		return NULL;
	return location.host ? string_format("https://%s", location.host) : TAKE(location.url);
}

char *source_header_url(const struct source_options *options, const struct environment *environment)
{
	const struct kind *kind = find_kind(options->from, environment);
	source_constructor *open = kind ? kind->open : NULL;

	if (open == s3_source_open)
		return options->endpoint ? url_base(options->endpoint) : string_copy(kind->prefix);
	if (open == hub_source_open)
		return hub_endpoint(environment);
	if (open == git_source_open)
		return git_header_url(options->from);
	return open == http_source_open ? string_copy(options->from) : NULL;
}

bool source_check_kind(const char *from, struct error *err)
{
	size_t scheme = strspn(from, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+");

	if (!scheme || strncmp(from + scheme, "://", 3) != 0 || find_kind(from, NULL))
		return true;
	error_of_kind(err, ERROR_USAGE, "%.*s:// is not a kind of source", (int)scheme, from);
	return error_hint(
		err,
		"use a path, -, http(s)://, ftp(s)://, urls:FILE, git+https://, s3://, gs://, az://, oss://, hf://, "
		"nfs://, odps:// or image:; for R2, s3:// with --endpoint");
}

struct source *source_open(const struct source_options *options, const struct source_context *context,
			   struct error *err)
{
	const struct kind *kind = find_kind(options->from, context->environment);

	if (kind)
		return kind->open(options, context, err);
	return source_check_kind(options->from, err) ? local_source_open(options, context, err) : NULL;
}
