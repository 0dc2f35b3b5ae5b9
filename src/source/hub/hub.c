#include "hub.h"

#include <jansson.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "../common/coding.h"
#include "../common/remote.h"
#include "databake/base/text.h"
#include "databake/net/url.h"

#define REPLY_LIMIT (256 * MiB)
/* The hub's CDN refuses to send a very large file in one piece. */
#define RANGE_LIMIT (4 * GiB)
#define MAX_RESOLVE_HOPS 4
#define MAX_RENEWALS 4

static char *token_path(const struct hub *hub)
{
	const char *path = environment_get(hub->environment, "HF_TOKEN_PATH");
	const char *home = environment_get(hub->environment, "HF_HOME");
	const char *cache = environment_get(hub->environment, "XDG_CACHE_HOME");
	AUTO_FREE char *chosen = path   ? string_copy(path)
				 : home ? string_format("%s/token", home)
					: string_format("%s/huggingface/token", cache ? cache : "~/.cache");

	return environment_expand_home(hub->environment, chosen);
}

static bool find_token(struct hub *hub, struct error *err)
{
	const char *variable = environment_get(hub->environment, "HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
	AUTO_FREE char *path = token_path(hub), *token = string_copy(environment_get(hub->environment, variable));

	if (hub->options->anonymous || environment_is_true(hub->environment, "HF_HUB_DISABLE_IMPLICIT_TOKEN"))
		return true;
	if (!token && path && access(path, F_OK) == 0 && !(token = token_file_read(path, err)))
		return false;
	const char *trimmed = token ? text_trim(token) : "";

	hub->token = *trimmed ? string_copy(trimmed) : NULL;
	return true;
}

/* In hf://, what was meant as a query or a fragment becomes a part of a name. */
static bool may_hold_secret(const struct hub_url *address)
{
	return strpbrk(address->path, "?#;") || strpbrk(address->revision, "#;");
}

static void prepare_request(const struct hub *hub, struct http_request *request, const char *url)
{
	request->url = string_copy(url);
	request->secret_path = may_hold_secret(&hub->address);
	if (!url_same_origin(hub->endpoint, url))
		return;
	if (hub->token)
		http_request_header(request, "Authorization", "Bearer %s", hub->token);
	remote_add_headers(request, &hub->options->headers);
}

static bool explain(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	const struct hub *hub = context;
	const char *code = http_header(response, "X-Error-Code"), *message = http_header(response, "X-Error-Message");
	const char *id = http_header(response, "X-Request-Id");
	const char *advice =
		hub->token ? "check that the token may read it" : "set HF_TOKEN to a token that may read it";
	SCOPED(buffer) words = { 0 };

	(void)earlier;
	if (may_hold_secret(&hub->address))
		message = NULL;
	buffer_add_string(&words, message ? message : code ? code : "");
	if (id && words.size)
		buffer_format(&words, " (request %s)", id);
	http_status_error(response, words.size ? words.data : NULL, err);
	code = code ? code : "";
	if (!strcmp(code, "GatedRepo"))
		return error_hint(err, "the repository is gated: accept its terms on its web page, and %s", advice);
	if (!strcmp(code, "RevisionNotFound"))
		return error_hint(err, "check the revision; a slash in a branch's name is written %%2F");
	if (message && strstr(message, "Invalid credentials"))
		return error_hint(err, "the token is wrong or revoked: set HF_TOKEN to another, or pass --anonymous");
	if (!hub->commit && !strcmp(hub->address.type, "models") && !http_status_is_transient(response->status))
		return error_hint(err, "this URL names a model; for a dataset write hf://datasets/%s", hub->address.id);
	if (!strcmp(code, "RepoNotFound") || response->status == 401 || response->status == 403)
		return error_hint(err, "check the name; if the repository is private or gated, %s", advice);
	return false;
}

static struct http_response *call_api(struct hub *hub, const char *url, struct buffer *body, struct error *err)
{
	SCOPED(http_request) request = { 0 };
	struct http_plan plan = { .request = &request, .refused = explain, .context = hub };

	prepare_request(hub, &request, url);
	return http_call(hub->http, &plan, body, REPLY_LIMIT, err);
}

bool hub_pin(struct hub *hub, struct error *err)
{
	SCOPED(buffer) url = { 0 }, body = { 0 };
	uint8_t commit_bytes[SHA1_SIZE];

	if (environment_is_true(hub->environment, "HF_HUB_OFFLINE")) {
		error_set(err, "HF_HUB_OFFLINE forbids requests to the hub");
		return error_hint(err, "unset it, or build from the snapshot's directory in the hub's cache");
	}
	if (!find_token(hub, err))
		return false;
	buffer_format(&url, "%s/api/%s/%s/revision/", hub->endpoint, hub->address.type, hub->address.id);
	text_add_percent_encoded(&url, hub->address.revision, "");
	/* Without this the reply also names every file. */
	buffer_add_string(&url, "?expand=sha");
	AUTO(http_response) *response = call_api(hub, url.data, &body, err);

	if (!response)
		return false;
	json_auto_t *info = json_loadb(buffer_text(&body), body.size, 0, NULL);
	const char *commit = json_string_value(json_object_get(info, "sha"));

	if (!commit || !text_from_hex(commit_bytes, sizeof(commit_bytes), commit)) {
		error_set(err, "the server's reply names no commit");
		return error_hint(err, "check HF_ENDPOINT, and any proxy in between");
	}
	hub->commit = string_copy(commit);
	return true;
}

/* A mirror may pass on links that name the hub behind it. Only their query is new, so we stay where we are. */
static char *next_page(const struct http_response *response, const char *url)
{
	AUTO_FREE char *links = http_header_list(response, "Link"), *next = url_next_link(response->url, links);

	if (!next || url_same_origin(next, url))
		return TAKE(next);
	return string_format("%.*s%s", (int)strcspn(url, "?"), url, next + strcspn(next, "?"));
}

bool hub_walk(struct hub *hub, const char *dir, bool recursive, hub_visitor *visit, void *context, struct error *err)
{
	SCOPED(buffer) first = { 0 }, body = { 0 };
	SCOPED(strings) pages = { 0 };

	buffer_format(&first, "%s/api/%s/%s/tree/%s%s", hub->endpoint, hub->address.type, hub->address.id, hub->commit,
		      *dir ? "/" : "");
	text_add_percent_encoded(&first, dir, "/");
	buffer_format(&first, "?recursive=%s&expand=false", recursive ? "true" : "false");
	strings_add(&pages, first.data);
	for (size_t i = 0; i < pages.count; i++) {
		AUTO(http_response) *response = call_api(hub, pages.items[i], &body, err);
		SCOPED(tree_page) page = { 0 };

		if (!response) {
			/* A later page that is absent must not pass for an absent directory. */
			if (i && err->kind == ERROR_MISSING)
				err->kind = ERROR_FAILED;
			return false;
		}
		if (!tree_page_parse(&page, &body, err))
			return false;
		AUTO_FREE char *next = next_page(response, pages.items[i]);

		if (next && strings_contain(&pages, next))
			return error_set(err, "the server repeats a page of the listing, which would never end");
		if (next)
			strings_add(&pages, next);
		for (size_t j = 0; j < page.count; j++)
			if (!visit(context, &page.items[j], err))
				return false;
	}
	return true;
}

struct hub_reader {
	struct reader reader;
	struct hub *hub;
	struct hub_object *object;
	char *url, *shortcut;
	uint64_t size, offset, end;
	struct reader *range;
};

/* Sets `signed_url`, or leaves it NULL if the hub sends the file itself. A renamed repository redirects first. */
static bool resolve(struct hub *hub, const char *file_url, char **signed_url, struct error *err)
{
	AUTO_FREE char *url = string_copy(file_url);

	for (unsigned hops = 0; hops < MAX_RESOLVE_HOPS; hops++) {
		SCOPED(http_request) request = { .no_redirects = true };
		struct http_plan plan = { .request = &request, .refused = explain, .context = hub };

		prepare_request(hub, &request, url);
		AUTO(http_response) *response = http_fetch(hub->http, &plan, err);
		const char *location = response && response->status >= 300 ? http_header(response, "Location") : NULL;
		AUTO_FREE char *target = location ? url_resolve(url, location) : NULL;

		if (!target)
			return response != NULL;
		http_text(response);
		if (!strstr(target, "/resolve/") && !strstr(target, "/resolve-cache/")) {
			*signed_url = TAKE(target);
			break;
		}
		free(url);
		url = TAKE(target);
	}
	return true;
}

/* One thread asks the hub, and the others that read the file wait for its answer. */
static bool find_signed_url(struct hub_reader *self, struct error *err)
{
	struct hub_object *object = self->object;
	struct hub *hub = self->hub;
	char *signed_url = NULL;
	bool ok = true;

	pthread_mutex_lock(&hub->lock);
	while (object->is_resolving)
		pthread_cond_wait(&hub->resolved, &hub->lock);
	if (!object->signed_url && !object->is_direct) {
		object->is_resolving = true;
		pthread_mutex_unlock(&hub->lock);
		ok = resolve(hub, self->url, &signed_url, err);
		pthread_mutex_lock(&hub->lock);
		object->signed_url = signed_url;
		object->is_direct = ok && !signed_url;
		object->is_resolving = false;
		pthread_cond_broadcast(&hub->resolved);
	}
	self->shortcut = string_copy(object->signed_url);
	pthread_mutex_unlock(&hub->lock);
	return ok;
}

/*
 * Rate limits count requests to the hub, not to its CDN, so the ranges of one file share a signed URL. The hub would
 * sign it for one range alone if it were asked with one.
 */
static bool prepare_read(void *context, struct http_request *request, struct error *err)
{
	struct hub_reader *self = context;

	free(TAKE(self->shortcut));
	if (http_request_has_header(request, "Range") && !find_signed_url(self, err))
		return false;
	request->shortcut = self->shortcut;
	prepare_request(self->hub, request, self->url);
	return true;
}

static bool read_refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct hub_reader *self = context;
	char **shared = &self->object->signed_url;

	if (!(response->other_origin || self->shortcut) || http_status_is_transient(response->status) ||
	    earlier >= MAX_RENEWALS)
		return explain(self->hub, response, earlier, err);
	/* The signed URL has expired, and the hub gives out another. */
	pthread_mutex_lock(&self->hub->lock);
	if (*shared && self->shortcut && !strcmp(*shared, self->shortcut))
		free(TAKE(*shared));
	pthread_mutex_unlock(&self->hub->lock);
	return true;
}

static bool read_accepted(void *context, const struct http_response *response, struct error *err)
{
	struct hub_reader *self = context;
	uint64_t total = http_total_size(response);

	if (total != SIZE_UNKNOWN && total != self->size) {
		char start[64] = { 0 };

		if (reader_fill((struct reader *)&response->body, start, sizeof(start) - 1, err) < 0)
			return false;
		if (text_after(start, "version https://git-lfs"))
			error_set(err, "the server sent a Git LFS pointer in place of the data");
		else if (coding_says_html(response))
			error_set(err, "the server sent an HTML page in place of the data");
		else
			return true; /* the download reports the size */
		return error_hint(err, "if HF_ENDPOINT or a proxy is in use, try without");
	}
	return true;
}

static bool open_range(struct hub_reader *self, struct error *err)
{
	struct http_download download = {
		.plan = { .prepare = prepare_read,
			  .refused = read_refused,
			  .accepted = read_accepted,
			  .context = self },
		.offset = self->offset,
		.length = MIN(self->end - self->offset, RANGE_LIMIT),
		.size = self->size,
		.immutable = true,
	};

	self->range = http_download(self->hub->http, &download, err);
	self->offset += download.length;
	return self->range;
}

static ssize_t hub_reader_read(struct reader *reader, void *data, size_t size, struct error *err)
{
	struct hub_reader *self = (struct hub_reader *)reader;
	ssize_t got;

	while ((got = reader_read(self->range, data, size, err)) == 0 && self->offset < self->end) {
		reader_close(self->range);
		if (!open_range(self, err))
			return -1;
	}
	return got;
}

static void hub_reader_close(struct reader *reader)
{
	struct hub_reader *self = (struct hub_reader *)reader;

	if (self->range)
		reader_close(self->range);
	free(self->url);
	free(self->shortcut);
	free(self);
}

struct reader *hub_read(struct hub *hub, const char *path, struct hub_object *object, uint64_t size, uint64_t offset,
			uint64_t length, struct error *err)
{
	struct hub_reader *self = NEW(struct hub_reader);
	AUTO(reader) *reader = &self->reader;
	struct buffer url = { 0 };

	buffer_format(&url, "%s/", hub->endpoint);
	if (strcmp(hub->address.type, "models") != 0)
		buffer_format(&url, "%s/", hub->address.type);
	buffer_format(&url, "%s/resolve/%s/", hub->address.id, hub->commit);
	text_add_percent_encoded(&url, path, "/");
	*self = (struct hub_reader){
		.reader = { hub_reader_read, hub_reader_close },
		.hub = hub,
		.object = object,
		.url = buffer_take(&url),
		.size = size,
		.offset = offset,
		.end = length == SIZE_UNKNOWN ? size : offset + length,
	};
	return open_range(self, err) ? TAKE(reader) : NULL;
}
