/* Sources made of web links: one URL, a brace pattern, or a link list. */
#include <jansson.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "../common/names.h"
#include "../common/remote.h"
#include "../kinds.h"
#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "databake/tree/path.h"
#include "link_list.h"

#define PROBE_THREADS 48
/* To one host at a time, unless --jobs is given. An FTP server counts each as a login. */
#define MAX_REQUESTS 64
#define MAX_FTP_REQUESTS 4
/* Each link of a dead host costs a full round of retries, so after this many the rest are not tried. */
#define SILENT_LINK_LIMIT 32
#define NAMED_IN_ERROR 5

struct http_source {
	struct source source;
	const struct source_options *options;
	struct report *report;
	struct link_access access;
	char *list_file; /* NULL unless it is a link list */
	struct links links;
	bool is_dry_run;
};

struct survey {
	struct http_source *self;
	char **failures;              /* for each link */
	size_t *firsts;               /* for each link, the first one on its server */
	struct server_habits *habits; /* at those */
	bool is_first_round;
	atomic_size_t silent, untried;
	atomic_flag has_first;
	struct error first;
};

static bool probe_one(void *context, size_t index, struct error *err)
{
	struct survey *survey = context;
	struct link *link = &survey->self->links.items[index];
	size_t first = survey->firsts[index];
	bool refused = false;

	if ((first == index) != survey->is_first_round)
		return true;
	/* A dry run downloads no file to learn that its link works once. */
	survey->habits[index] = survey->habits[first];
	survey->habits[index].is_known = first != index || survey->self->is_dry_run;
	if (survey->silent >= SILENT_LINK_LIMIT) {
		survey->untried++;
		return true;
	}
	if (link_probe(link, &survey->self->access, &survey->habits[index], &refused, err))
		return true;
	if (err->kind == ERROR_CANCELLED || survey->self->source.lone)
		return false;
	if (link->line)
		error_wrap(err, "line %u", link->line);
	if (link->line && refused && !*err->hint && strpbrk(link->url, ",;|"))
		error_hint(err,
			   "a comma, semicolon or bar was read as part of the link; if a name follows it, start the "
			   "list with a header row such as `url,name`");
	survey->failures[index] = string_copy(err->message);
	survey->silent += !refused;
	if (!atomic_flag_test_and_set(&survey->has_first))
		survey->first = *err;
	return true;
}

/* An error has space for a few links. Those beyond are warnings, so that every one is named. */
static bool report_dead(struct survey *survey, struct error *err)
{
	const struct http_source *self = survey->self;
	SCOPED(buffer) named = { 0 };
	size_t dead = 0;

	for (size_t i = 0; i < self->links.count; i++) {
		const char *failure = survey->failures[i];

		if (failure && ++dead <= NAMED_IN_ERROR && named.size + strlen(failure) < sizeof(err->message) / 2)
			buffer_format(&named, "%s%s", named.size ? "; " : ": ", failure);
		else if (failure)
			report_warning(self->report, "dead link: %s", failure);
	}
	if (!dead)
		return true;
	if (survey->untried)
		buffer_format(&named, "; %s more were not tried", text_of_count(survey->untried).text);
	error_set(err, "%s of %s links cannot be read%s", text_of_count(dead).text,
		  text_of_count(self->links.count).text, buffer_text(&named));
	return error_hint(err, "%s",
			  *survey->first.hint ? survey->first.hint : "correct them, or leave them out with --exclude");
}

static size_t *find_firsts(const struct links *links)
{
	size_t *firsts = memory_zeroed(links->count, sizeof(*firsts));
	json_auto_t *servers = json_object();

	for (size_t i = 0; i < links->count; i++) {
		const char *url = links->items[i].url;
		size_t host = strcspn(url, "/") + strlen("//"), length = host + strcspn(url + host, "/?#");
		const json_t *first = json_object_getn(servers, url, length);

		firsts[i] = first ? (size_t)json_integer_value(first) : i;
		if (!first)
			json_object_setn_new_nocheck(servers, url, length, json_integer((json_int_t)i));
	}
	return firsts;
}

/* The first link of each server goes ahead. It logs in, and shows how the others must be asked. */
static bool probe_all(struct http_source *self, struct error *err)
{
	struct survey survey = { .self = self, .has_first = ATOMIC_FLAG_INIT };

	survey.failures = memory_zeroed(self->links.count + 1, sizeof(*survey.failures));
	survey.habits = memory_zeroed(self->links.count, sizeof(*survey.habits));
	survey.firsts = find_firsts(&self->links);
	survey.is_first_round = true;
	bool ok = pool_each(PROBE_THREADS, self->links.count, probe_one, &survey, err);

	survey.is_first_round = false;
	ok = ok && pool_each(PROBE_THREADS, self->links.count, probe_one, &survey, err) && report_dead(&survey, err);

	for (size_t i = 0; i < self->links.count; i++)
		free(survey.failures[i]);
	free(survey.failures);
	free(survey.habits);
	free(survey.firsts);
	return ok;
}

/* A plain URL that ends in a file's name needs no server to name it, so filters can spare the request. */
static void name_from_url(struct link *link, unsigned parts)
{
	AUTO_FREE char *name = link->name ? NULL : name_of_url(link->url, parts);

	if (name && (parts > 1 || (!strchr(link->url, '?') && strchr(name, '.'))))
		link->name = TAKE(name);
}

static void drop_unwanted(struct links *links, struct listing *listing)
{
	size_t kept = 0;

	for (size_t i = 0; i < links->count; i++) {
		if (!links->items[i].name || listing_wants(listing, links->items[i].name, false))
			links->items[kept++] = links->items[i];
		else
			link_release(&links->items[i]);
	}
	links->count = kept;
}

/* Equal spellings spare a long list the parsing. */
static bool is_same_server(const char *a, const char *b)
{
	size_t host = strcspn(a, "/") + strlen("//");

	return !strncmp(a, b, host + strcspn(a + host, "/") + 1) || url_same_origin(a, b);
}

static bool load_list(struct http_source *self, struct error *err)
{
	if (!link_list_load(self->list_file, &self->links, err))
		return false;
	for (size_t i = 0; i < self->links.count; i++) {
		name_from_url(&self->links.items[i], 1);
		/* A list may come from anyone, and slip in any host. */
		self->access.no_netrc_default = self->access.no_netrc_default ||
						!is_same_server(self->links.items[0].url, self->links.items[i].url);
	}
	return link_list_check_headers(&self->links, self->options, err);
}

/* A file that the filters asked for must not be lost to its new name. */
static bool give_true_name(struct http_source *self, struct link *link, struct listing *into, struct error *err)
{
	AUTO_FREE char *listed = link->name;

	link->name = string_format("%s%s", listed, link->ending);
	/* A lone archive is unpacked, and its name plays no part. */
	if (self->source.lone ? self->options->unpack != UNPACK_NO : !listing_wants(into, listed, false))
		return true;
	if (!listing_wants(into, link->name, false)) {
		error_set(err, "the server sends %s as %s, which the filters leave out", listed, link->name);
		return error_hint(err, "let --include and --exclude take that name too; --extract unpacks it");
	}
	report_warning(self->report, "the server sends %s as %s, so that is its name; --extract unpacks it", listed,
		       link->name);
	return true;
}

static int compare_links(const void *left, const void *right)
{
	const struct link *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	return order ? order : (a->line > b->line) - (a->line < b->line);
}

static bool refuse_twins(const struct link *a, const struct link *b, struct error *err)
{
	if (a->line)
		error_set(err, "lines %u and %u both give the file %s", a->line, b->line, a->name);
	else
		error_set(err, "two of its URLs give the file %s", a->name);
	return error_hint(err, "give each link its own name in a urls: list with `name` and `url` columns");
}

static bool add_link(struct http_source *self, const struct link *link, struct listing *into, struct error *err)
{
	struct entry entry = {
		.origin = link->name,
		.sha256 = link->sha256,
		.source = &self->source,
		.size = link->gunzip ? SIZE_UNKNOWN : link->size,
		.version = link->version,
		.detail = link,
		.type = ENTRY_FILE,
	};

	if (link->unframed && !link->sha256 && !link->gunzip)
		report_warning(self->report,
			       "%s: the server gives no length, so the file is read twice to find its end; "
			       "its SHA-256 would spare that, and be surer",
			       link->name);
	return listing_add(into, &entry, err);
}

static bool add_links(struct http_source *self, struct listing *into, struct error *err)
{
	struct link *links = self->links.items;
	size_t count = self->links.count;

	qsort(links, count, sizeof(*links), compare_links);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count && !strcmp(links[first].name, links[end].name); end++)
			if (self->options->on_conflict == CONFLICT_FAIL &&
			    strcmp(links[first].url, links[end].url) != 0)
				return refuse_twins(&links[first], &links[end], err);
		if (!add_link(self, &links[self->options->on_conflict == CONFLICT_LAST ? end - 1 : first], into, err))
			return false;
	}
	return true;
}

static bool list_links(struct http_source *self, struct listing *into, struct error *err)
{
	const char *host = self->options->header_host;
	bool is_settling = false;

	if (self->list_file && !load_list(self, err))
		return false;
	drop_unwanted(&self->links, into);
	for (size_t i = 0; host && i < self->links.count; i++)
		self->links.items[i].foreign = !remote_is_header_host(host, self->links.items[i].url);
	if (!self->access.max_requests)
		self->access.max_requests = self->links.count && !strncasecmp(self->links.items[0].url, "ftp", 3)
						    ? MAX_FTP_REQUESTS
						    : MAX_REQUESTS;
	if (!probe_all(self, err))
		return false;
	for (size_t i = 0; i < self->links.count; i++) {
		is_settling |= self->links.items[i].is_settling;
		if (self->links.items[i].ending && !give_true_name(self, &self->links.items[i], into, err))
			return false;
	}
	if (is_settling && !remote_await_settling(err))
		return false;
	const struct link *first = self->links.items;

	/* With a hash, the same bytes from a mirror or a new upload are the same revision. */
	if (self->source.lone && !first->sha256)
		self->source.revision = string_copy(first->etag ? first->etag : first->modified);
	return add_links(self, into, err);
}

static bool http_list(struct source *source, struct listing *into, struct error *err)
{
	/* The errors of a lone link name it already. */
	return list_links((struct http_source *)source, into, err) ||
	       (!source->lone && remote_name_source(source, err));
}

static struct reader *http_open(struct source *source, const struct entry *entry, uint64_t offset, uint64_t length,
				struct error *err)
{
	return link_open(entry->detail, &((struct http_source *)source)->access, entry->sha256 != NULL, offset, length,
			 err);
}

static bool http_seekable(struct source *source, const struct entry *entry)
{
	const struct link *link = entry->detail;

	(void)source;
	return link->ranges && !link->gunzip && !link->in_one_piece;
}

static bool http_is_rate_limited_for(const struct entry *entry)
{
	const struct link *link = entry->detail;

	return http_is_rate_limited(((struct http_source *)entry->source)->access.http,
				    link->target ? link->target : link->url);
}

static struct reader *http_check_joined(const struct entry *entry, struct reader *content)
{
	return checksum_reader(content, &((const struct link *)entry->detail)->checksum, entry->size);
}

static bool check_empty(const struct entry *file, struct error *err)
{
	return link_check_empty(file->detail, &((struct http_source *)file->source)->access, err);
}

static bool http_check_unchanged(struct source *source, struct entry *const *entries, size_t count, struct error *err)
{
	(void)source;
	return remote_check_empty_files(entries, count, check_empty, err);
}

static uint64_t http_pin(const struct entry *entry)
{
	return ((const struct link *)entry->detail)->pin;
}

static uint64_t http_identity(const struct entry *entry)
{
	return ((const struct link *)entry->detail)->identity;
}

static const char *http_unpinned(const struct entry *entry)
{
	return ((const struct link *)entry->detail)->unpinned
		       ? "its server sends neither ETag nor Last-Modified: give the file a `sha256`"
		       : NULL;
}

static void http_close(struct source *source)
{
	struct http_source *self = (struct http_source *)source;

	links_release(&self->links);
	free(self->list_file);
	free(self);
}

static struct http_source *new_source(const struct source_options *options, const struct source_context *context)
{
	static const struct source_ops ops = { http_list, http_open, http_close };
	struct http_source *self = NEW(struct http_source);

	self->source = (struct source){ .ops = &ops,
					.remote = true,
					.is_web = true,
					.seekable = http_seekable,
					.check_unchanged = http_check_unchanged,
					.is_rate_limited = http_is_rate_limited_for,
					.pin = http_pin,
					.identity = http_identity,
					.unpinned = http_unpinned,
					.check_joined = http_check_joined };
	self->options = options;
	self->report = context->report;
	self->access = (struct link_access){ context->http,
					     &options->headers,
					     options->anonymous,
					     options->allow_html,
					     .max_requests = context->max_requests,
					     .scratch = context->scratch };
	self->is_dry_run = context->is_dry_run;
	return self;
}

/* In x/{train,val}/data.csv the files are train/data.csv and val/data.csv. */
static unsigned varying_parts(const char *pattern)
{
	const char *host = strstr(pattern, "://"), *c = host ? host + 3 + strcspn(host + 3, "/?#") : "";
	unsigned parts = 1;

	for (c += strcspn(c, "{?#"); *c && *c != '?' && *c != '#'; c++)
		parts += *c == '/';
	return parts;
}

static bool refuse_sha256(struct error *err)
{
	error_of_kind(err, ERROR_USAGE, "--sha256 is the hash of one file, and this source names several");
	return error_hint(err, "name one file, or give each link its hash in a `sha256` column of a urls: list");
}

static bool expand_url(struct http_source *self, struct error *err)
{
	const struct source_options *options = self->options;
	SCOPED(strings) urls = { 0 };
	SCOPED(url) parsed = { 0 };

	if (!remote_check_options(options, err))
		return false;
	if (!braces_expand(options->from, &urls, err))
		return remote_name_source(&self->source, err);
	if (!url_parse(&parsed, urls.items[0], err)) {
		err->kind = ERROR_USAGE;
		return false;
	}
	self->source.lone = !strcmp(urls.items[0], options->from);
	if (options->sha256 && urls.count > 1)
		return refuse_sha256(err);
	for (size_t i = 0; i < urls.count; i++) {
		struct link link = { .url = TAKE(urls.items[i]) };

		if (!self->source.lone)
			name_from_url(&link, varying_parts(options->from));
		if (options->sha256)
			remote_parse_sha256(link.sha256 = NEW(struct digest), options->sha256);
		LIST_PUSH(&self->links, link);
	}
	return true;
}

struct source *http_source_open(const struct source_options *options, const struct source_context *context,
				struct error *err)
{
	struct http_source *self = new_source(options, context);
	AUTO(source) *source = &self->source;

	source->uri = url_redact(options->from);
	return expand_url(self, err) ? TAKE(source) : NULL;
}

struct source *links_source_open(const struct source_options *options, const struct source_context *context,
				 struct error *err)
{
	const char *file = text_after(options->from, "urls:");

	if (!remote_check_options(options, err) || (options->sha256 && !refuse_sha256(err)))
		return NULL;
	AUTO_FREE char *path = file ? source_local_path(options, file) : NULL, *shown = file ? url_redact(file) : NULL;

	/* A mistyped URL is not quoted as a missing file would be. */
	if (!file || !*file || strstr(file, "://") || (strcmp(file, shown) != 0 && access(path, F_OK) < 0)) {
		error_of_kind(err, ERROR_USAGE, "urls: takes the path of a local file with links");
		return NULL;
	}
	struct http_source *self = new_source(options, context);

	self->source.uri = string_copy(options->from);
	self->list_file = TAKE(path);
	return &self->source;
}
