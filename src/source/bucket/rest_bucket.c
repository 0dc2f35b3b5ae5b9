#include "rest_bucket.h"

#include <string.h>

#define PAGE_LIMIT (64 * MiB)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_.$"

/* One request through all its attempts. It has a URL, or else a key. */
struct exchange {
	struct rest_bucket *bucket;
	char *url, *key, *version;
	bool first_byte;

	/* Of the latest attempt. */
	struct access_token token;
	bool is_signed;
	int status;
};

static void exchange_release(struct exchange *exchange)
{
	free(exchange->url);
	free(exchange->key);
	free(exchange->version);
	access_token_release(&exchange->token);
}

static void exchange_free(void *exchange)
{
	exchange_release(exchange);
	free(exchange);
}

static struct exchange exchange_for(struct bucket *bucket, const struct bucket_object *object)
{
	return (struct exchange){ (struct rest_bucket *)bucket, NULL, string_copy(object->key),
				  object->etag ? string_copy_n(object->etag, strcspn(object->etag, ":")) : NULL };
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct exchange *exchange = context;
	const struct rest_bucket *bucket = exchange->bucket;

	if (bucket->tokens && !token_cache_get(bucket->tokens, &exchange->token, err))
		return false;
	if (exchange->url)
		request->url = string_copy(exchange->url);
	else
		bucket->dialect->address(bucket, exchange->key, exchange->version, request);
	remote_add_headers(request, &bucket->options->headers);
	if (exchange->first_byte)
		http_request_header(request, "Range", "bytes=0-0");
	if (exchange->token.text)
		http_request_header(request, "Authorization", "Bearer %s", exchange->token.text);
	request->no_proxy = url_is_loopback(strstr(bucket->server, "://") + strlen("://"));
	exchange->is_signed = bucket->dialect->sign && bucket->dialect->sign(bucket, request);
	return true;
}

/* Azure answers 404, 409 or 401 for a private container, by the request's version and the account's settings. */
static bool advise(const struct exchange *exchange, struct error *err)
{
	const struct rest_bucket *bucket = exchange->bucket;
	bool is_denied = exchange->status == 401 || exchange->status == 403;
	bool is_nobody = !exchange->token.text && !exchange->is_signed;

	if (exchange->status >= 500 || exchange->status == 429)
		return false;
	if (is_nobody && bucket->options->anonymous)
		return error_hint(err, "check its name; if it is not public, leave out --anonymous");
	if (is_nobody)
		return error_hint(err, "no credentials were found: unless it is public, %s",
				  bucket->dialect->credentials);
	if (is_denied)
		return error_hint(err, "the credentials from %s need %s; for public data, pass --anonymous",
				  exchange->token.text ? exchange->token.origin : "the key or SAS",
				  bucket->dialect->rights);
	return false;
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct exchange *exchange = context;
	SCOPED(buffer) body = { 0 };

	exchange->status = response->status;
	/* An empty object has no first byte. */
	if (response->status == 416 && exchange->first_byte) {
		exchange->first_byte = false;
		return true;
	}
	if (exchange->version && (response->status == 412 || response->status == 404))
		return bucket_refuse_change(response->status == 412 ? "replaced" : "replaced or deleted", err);
	if (response->status == 401 && exchange->token.text && !earlier) {
		token_cache_expire(exchange->bucket->tokens, &exchange->token);
		return true;
	}
	buffer_add_string(&body, http_text(response));
	AUTO_FREE char *words = exchange->bucket->dialect->words(&body);

	http_status_error(response, words, err);
	return advise(exchange, err);
}

static struct http_plan plan_of(struct exchange *exchange)
{
	return (struct http_plan){ .prepare = prepare, .refused = refused, .context = exchange };
}

static bool connect_bucket(struct bucket *base, struct error *err)
{
	struct rest_bucket *self = (struct rest_bucket *)base;
	SCOPED(url) url = { 0 };

	if (!self->dialect->connect(self, err) || !url_parse(&url, self->server, err))
		return false;
	if (strcmp(url.scheme, "https") != 0 && strcmp(url.scheme, "http") != 0)
		return error_of_kind(err, ERROR_USAGE, "the endpoint is not an http or https URL");
	/* A token opens far more than this bucket, so it is never sent in the clear. */
	if (self->options->anonymous || (strcmp(url.scheme, "http") == 0 && !url_is_loopback(url.authority)))
		token_cache_close(TAKE(self->tokens));
	return true;
}

static bool list(struct bucket *base, const char *prefix, const char *token, unsigned maximum, struct bucket_page *page,
		 struct error *err)
{
	struct rest_bucket *self = (struct rest_bucket *)base;
	SCOPED(exchange) exchange = { self, self->dialect->list_url(self, prefix, token, maximum) };
	const struct http_plan plan = plan_of(&exchange);
	struct http_retry retry = { .client = self->context->http };
	SCOPED(buffer) body = { 0 };

	do {
		AUTO(http_response) *response = http_call(retry.client, &plan, &body, PAGE_LIMIT, err);

		if (!response)
			return false;
		if (self->dialect->parse_page(page, &body, err))
			return true;
		bucket_page_release(page);
	} while (http_retry_wait(&retry, NULL, err));
	return false;
}

static bool stat_object(struct bucket *base, struct bucket_object *object, bool *denied, struct error *err)
{
	SCOPED(exchange) exchange = exchange_for(base, object);
	const struct http_plan plan = plan_of(&exchange);

	exchange.first_byte = true;
	AUTO(http_response) *response = http_fetch(exchange.bucket->context->http, &plan, err);

	*denied = !response && exchange.status == 403;
	if (!response)
		return false;
	object->size = http_total_size(response);
	object->etag = exchange.bucket->dialect->describe(response);
	return object->etag || error_of_kind(err, ERROR_MISSING, "%s is no object", object->key);
}

static bool check_empty(struct bucket *base, const struct bucket_object *object, struct error *err)
{
	SCOPED(exchange) exchange = exchange_for(base, object);
	const struct http_plan plan = plan_of(&exchange);
	AUTO(http_response) *response = http_fetch(exchange.bucket->context->http, &plan, err);

	return response &&
	       (!response->length || response->length == SIZE_UNKNOWN || bucket_refuse_change("replaced", err));
}

static char *place(const struct bucket *base)
{
	const struct rest_bucket *self = (const struct rest_bucket *)base;

	return string_format("%s %s", self->server, self->name);
}

static struct reader *check(struct bucket *base, const struct bucket_object *object, struct reader *content)
{
	const char *colon = object->etag ? strchr(object->etag, ':') : NULL;
	struct checksum listed =
		checksum_parse(((struct rest_bucket *)base)->dialect->checksum, colon ? colon + 1 : "");

	return checksum_reader(content, &listed, object->size);
}

static struct reader *read_object(struct bucket *base, const struct bucket_object *object, uint64_t offset,
				  uint64_t length, struct error *err)
{
	struct exchange *exchange = NEW(struct exchange);
	const struct http_download download = { plan_of(exchange), exchange_free, offset, length, object->size };

	*exchange = exchange_for(base, object);
	struct reader *content = http_download(exchange->bucket->context->http, &download, err);

	return offset == 0 && length >= object->size ? check(base, object, content) : content;
}

static void close_bucket(struct bucket *base)
{
	struct rest_bucket *self = (struct rest_bucket *)base;

	if (self->dialect->release)
		self->dialect->release(self);
	token_cache_close(self->tokens);
	free(self->name);
	free(self->key);
	free(self->server);
	free(self);
}

struct source *rest_source_open(struct rest_bucket *self, const struct rest_dialect *dialect, const char *path,
				const struct source_options *options, const struct source_context *context,
				struct error *err)
{
	static const struct bucket_ops ops = { connect_bucket, list,        stat_object, check_empty,
					       place,          read_object, check,       close_bucket };
	size_t length = strcspn(path, "/");

	*self = (struct rest_bucket){ { &ops },
				      dialect,
				      options,
				      context,
				      string_copy_n(path, length),
				      string_copy(path + length + (path[length] == '/')) };
	if (length && strspn(path, NAME_CHARACTERS) == length && *path != '.')
		return bucket_source_open(&self->bucket, self->key, options, context, err);
	close_bucket(&self->bucket);
	error_of_kind(err, ERROR_USAGE,
		      "the name of a bucket or container has only lower-case letters, digits and \"-_.\"");
	error_hint(err, "write gs://BUCKET/PREFIX or az://CONTAINER/PREFIX; credentials come from the environment");
	return NULL;
}
