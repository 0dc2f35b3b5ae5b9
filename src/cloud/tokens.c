#include <pthread.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/net/url.h"
#include "token_service.h"

#define TOKEN_LIMIT MiB
#define REPLY_LIMIT MiB
#define USUAL_SECONDS 3600.0
#define METADATA_SECONDS 2
/* Azure's metadata service answers so while it is being updated. */
#define STATUS_UPDATING 410

char *token_file_read(const char *path, struct error *err)
{
	SCOPED(buffer) text = { 0 };

	if (!file_read_text(path, &text, TOKEN_LIMIT, err))
		return NULL;

	const char *token = text.size ? text_trim(text.data) : "";

	if (strpbrk(token, "\r\n"))
		error_set(err, "%s has more than one line", path);
	else if (strstr(token, NO_BREAK_SPACE))
		error_set(err, "%s has a no-break space (U+00A0)", path);
	else
		return string_copy(token);
	error_hint(err, "leave only the token in it");
	return NULL;
}

void access_token_release(struct access_token *token)
{
	free(token->text);
	*token = (struct access_token){ 0 };
}

const char *token_field(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return json_string_length(value) ? json_string_value(value) : NULL;
}

/* The whole body may repeat what was sent. */
static bool explain_refusal(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	json_auto_t *reply = json_loads(http_text(response), 0, NULL);
	const char *words = token_field(reply, "error_description");

	(void)context, (void)earlier;
	if (!words && !(words = token_field(json_object_get(reply, "error"), "message")))
		words = token_field(reply, "error");
	if (!words)
		words = token_field(reply, "message");
	http_status_error(response, words ? words : "no token was given", err);
	if (response->status == STATUS_UPDATING)
		err->kind = ERROR_TRANSIENT;
	return false;
}

json_t *token_service_call(struct http_client *http, struct http_request *request, struct error *err)
{
	const struct http_plan plan = { .request = request, .refused = explain_refusal };
	SCOPED(buffer) body = { 0 };
	SCOPED(url) url = { 0 };

	if (!url_parse(&url, request->url, err))
		return NULL;
	request->no_redirects = true;
	request->no_proxy = url_is_loopback(url.authority);
	if (strcmp(url.scheme, "https") != 0 && !request->no_proxy) {
		error_set(err, "the token service at %s has no TLS, so no credentials are sent there", url.authority);
		return NULL;
	}
	AUTO(http_response) *response = http_call(http, &plan, &body, REPLY_LIMIT, err);
	json_t *reply = response && response->status < 300 ? json_loadb(buffer_text(&body), body.size, 0, NULL) : NULL;

	if (response && !reply)
		error_set(err, "%s did not answer with a token", response->shown);
	return reply;
}

/* Some services give the number as a text. */
static char *take_token(const json_t *reply, const char *field, double *seconds, struct error *err)
{
	const char *text = token_field(reply, "expires_in");
	double stated = text ? strtod(text, NULL) : json_number_value(json_object_get(reply, "expires_in"));

	if (seconds)
		*seconds = stated > 0 ? stated : USUAL_SECONDS;
	if (!token_field(reply, field))
		error_set(err, "the token service's answer has no %s", field);
	return string_copy(token_field(reply, field));
}

char *token_exchange(struct http_client *http, const char *url, const struct buffer *form, const char *field,
		     double *seconds, struct error *err)
{
	SCOPED(http_request) request = { "POST", string_copy(url), .body = form->data, .body_size = form->size };

	http_request_header(&request, "Content-Type", "application/x-www-form-urlencoded");
	json_auto_t *reply = token_service_call(http, &request, err);

	return reply ? take_token(reply, field, seconds, err) : NULL;
}

bool token_ask_metadata(struct http_client *http, const char *url, const char *header, struct access_token *token,
			struct error *err)
{
	SCOPED(http_request)
	request = {
		.url = string_copy(url), .no_proxy = true, .no_redirects = true, .stall_seconds = METADATA_SECONDS
	};
	SCOPED(buffer) body = { 0 };

	strings_add(&request.headers, header);
	AUTO(http_response) *response = http_send(http, &request, err);

	/* The service is there, but busy, as GKE's is while a pod starts. */
	if (response && (http_status_is_transient(response->status) || response->status == STATUS_UPDATING)) {
		http_response_close(TAKE(response));
		response = http_fetch(http, &(struct http_plan){ &request, .refused = explain_refusal }, err);
		if (!response)
			return false;
	}
	if (!response || response->status != 200 || !reader_all(&response->body, &body, REPLY_LIMIT, err))
		return cancel_check(err);
	json_auto_t *reply = json_loadb(buffer_text(&body), body.size, 0, NULL);

	token->text = take_token(reply, "access_token", &token->seconds, err);
	return true;
}

struct token_cache {
	token_provider *provider;
	struct token_settings settings;
	pthread_mutex_t lock; /* held through a renewal, so that one thread does it for all */
	struct access_token token;
	bool searched;
	double renew_at, expires_at;
};

struct token_cache *token_cache_open(token_provider *provider, const struct token_settings *settings)
{
	struct token_cache *cache = NEW(struct token_cache);

	*cache = (struct token_cache){ provider, *settings };
	pthread_mutex_init(&cache->lock, NULL);
	return cache;
}

void token_cache_close(struct token_cache *cache)
{
	if (!cache)
		return;
	access_token_release(&cache->token);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

/* While the provider fails, the old token serves to its end. */
static bool keep_fresh(struct token_cache *self, struct error *err)
{
	SCOPED(access_token) fresh = { 0 };
	double now = clock_seconds();

	if (self->searched && (!self->token.text || now < self->renew_at))
		return true;
	if (!self->provider(&self->settings, &fresh, err) ||
	    (self->token.text && !fresh.text && !error_set(err, "%s gives no new token", self->token.origin))) {
		self->renew_at = (now + self->expires_at) / 2;
		if (err->kind != ERROR_CANCELLED)
			err->kind = ERROR_FAILED;
		return now < self->expires_at || error_wrap(err, "get credentials");
	}
	access_token_release(&self->token);
	self->token = (struct access_token){ TAKE(fresh.text), fresh.seconds, fresh.origin };
	self->renew_at = now + fresh.seconds / 2;
	self->expires_at = now + fresh.seconds;
	return self->searched = true;
}

bool token_cache_get(struct token_cache *cache, struct access_token *token, struct error *err)
{
	access_token_release(token);
	pthread_mutex_lock(&cache->lock);
	bool fresh = keep_fresh(cache, err);

	*token = cache->token;
	token->text = string_copy(token->text);
	pthread_mutex_unlock(&cache->lock);
	return fresh;
}

void token_cache_expire(struct token_cache *cache, const struct access_token *token)
{
	pthread_mutex_lock(&cache->lock);
	if (cache->token.text && strcmp(cache->token.text, token->text) == 0)
		cache->renew_at = cache->expires_at = 0;
	pthread_mutex_unlock(&cache->lock);
}
