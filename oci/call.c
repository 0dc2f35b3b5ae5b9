/* Requests to a registry: finding it, sending with the credentials, and reading its refusals. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "registry.h"

#define WORDS_LIMIT 600
#define SAID_LIMIT 32
#define DOCKER_HUB_HOST "registry-1.docker.io"

void registry_say_once(struct registry *registry, enum report_level level, const char *format, ...)
{
	AUTO_FREE char *line = NULL;
	va_list arguments;
	bool is_new;

	va_start(arguments, format);
	line = string_vformat(format, arguments);
	va_end(arguments);
	pthread_mutex_lock(&registry->lock);
	is_new = registry->said.count < SAID_LIMIT && !strings_contain(&registry->said, line);
	if (is_new)
		strings_add(&registry->said, line);
	pthread_mutex_unlock(&registry->lock);
	if (is_new)
		report_say(registry->store.options.report, level, "%s", line);
}

static struct http_response *ping(struct registry *registry, const char *scheme, struct error *err)
{
	const char *host = registry->store.reference.host;
	SCOPED(http_request)
	request = { .tls = registry->tls, .no_proxy = url_is_loopback(host), .min_progress = MIN_PROGRESS };

	free(registry->origin);
	registry->origin = string_format("%s://%s", scheme, strcmp(host, "docker.io") == 0 ? DOCKER_HUB_HOST : host);
	request.url = string_format("%s/v2/", registry->origin);
	return http_send(registry->store.options.http, &request, err);
}

/* On loopback, TLS is tried when plain HTTP gets what a TLS server gives it: a 400, a redirect or a closed door. */
static struct http_response *ping_either(struct registry *registry, struct error *err)
{
	bool plain = registry->store.options.plain_http;
	struct http_response *first, *second;
	struct error second_error;

	if (!plain && !url_is_loopback(registry->store.reference.host))
		return ping(registry, "https", err);
	first = ping(registry, "http", err);
	if (plain || (first ? first->status != 400 && !first->other_origin : err->errnum == EHOSTUNREACH))
		return first;
	/* Frees its connection for the next request. */
	if (first)
		http_text(first);
	second = ping(registry, "https", &second_error);
	if (!second && (second_error.errnum == EPROTO || second_error.kind == ERROR_TRANSIENT)) {
		memmove(registry->origin + strlen("http"), registry->origin + strlen("https"),
			strlen(registry->origin) - strlen("http"));
		return first;
	}
	http_response_close(first);
	if (!second)
		*err = second_error;
	return second;
}

static void explain_unreachable(const struct registry *registry, struct error *err)
{
	const char *host = registry->store.reference.host;

	if (err->errnum == EPROTO)
		error_hint(err, "add --plain-http if the registry has no TLS");
	else if (err->errnum == EACCES)
		error_hint(err, "put client.cert and client.key in ~/.config/containers/certs.d/%s/", host);
}

void registry_use_host(struct store *store, const struct registry_host *host, const char *name)
{
	struct registry *registry = (struct registry *)store;

	registry->host = host;
	if (host->authority && strcmp(host->authority, name) != 0 && strcmp(host->authority, DOCKER_HUB_HOST) != 0)
		registry->stands_for = name;
}

static bool open_tls(struct registry *registry, struct error *err)
{
	const struct registry_host *host = registry->host;

	http_tls_close(TAKE(registry->tls));
	if (!host || (!host->ca_files.count && !host->certificate && !host->skip_verify))
		return certs_open(registry->store.reference.host, &registry->store.options, &registry->tls, err);
	registry->tls = http_tls_open(registry->store.options.http, &host->ca_files, host->certificate, host->key);
	if (host->skip_verify)
		http_tls_skip_verify(registry->tls);
	return true;
}

static bool connect_locked(struct registry *registry, struct error *err)
{
	struct http_retry retry = { .client = registry->store.options.http };

	if (!open_tls(registry, err))
		return false;
	/* The first refusal will bring its challenge. */
	if (registry->host && registry->host->origin) {
		registry->origin = string_copy(registry->host->origin);
		return true;
	}
	for (;;) {
		AUTO(http_response) *response = ping_either(registry, err);
		AUTO_FREE char *header = response ? http_header_list(response, "WWW-Authenticate") : NULL;

		if (response && response->status == 400 && strstr(http_text(response), "HTTPS")) {
			http_status_error(response, "the registry wants TLS", err);
			return error_hint(err, "leave out --plain-http");
		}
		if (response && !http_status_is_transient(response->status)) {
			challenge_parse(&registry->challenge, response->other_origin ? NULL : header);
			http_text(response);
			return true;
		}
		if (response)
			http_status_error(response, NULL, err);
		if (!http_retry_wait(&retry, response, err)) {
			explain_unreachable(registry, err);
			return false;
		}
	}
}

bool registry_connect(struct registry *registry, struct error *err)
{
	double called_at = clock_seconds();
	bool connected;

	if (registry->connected)
		return true;
	pthread_mutex_lock(&registry->session_lock);
	if (registry->connected) {
		connected = true;
	} else if (called_at < registry->connect_failed_at) {
		/*
		 * The threads that waited for an attempt share its failure, or each would wait for a timeout in turn.
		 */
		*err = registry->connect_failure;
		connected = false;
	} else if ((connected = connect_locked(registry, err))) {
		const struct vendor *vendor = vendor_of(registry->store.reference.host, &registry->challenge);

		registry->vendor = vendor;
		registry->store.limits = (struct store_limits){ vendor->name, vendor->blob_size, vendor->layers };
		registry->connected = true;
	} else if (err->kind != ERROR_CANCELLED) {
		registry->connect_failure = *err;
		registry->connect_failed_at = clock_seconds();
	}
	pthread_mutex_unlock(&registry->session_lock);
	return connected;
}

char *registry_url(const struct registry *registry, const char *url)
{
	const char *rest = text_after(url, "http://");
	AUTO_FREE char *secure = rest ? string_format("https://%s", rest) : NULL;

	return secure && url_same_origin(secure, registry->origin) ? TAKE(secure) : string_copy(url);
}

void call_begin_at(struct call *call, struct registry *registry, const char *method, const char *url)
{
	*call = (struct call){ .registry = registry };
	call->request.method = method;
	call->request.url = string_copy(url);
	call->request.tls = registry->tls;
	call->request.min_progress = MIN_PROGRESS;
}

bool call_begin(struct call *call, struct registry *registry, const char *method, struct error *err, const char *format,
		...)
{
	AUTO_FREE char *path = NULL;
	AUTO_FREE char *url = NULL;
	va_list arguments;

	if (!registry_connect(registry, err))
		return false;
	va_start(arguments, format);
	path = string_vformat(format, arguments);
	va_end(arguments);
	const char *api = registry->host && registry->host->path ? registry->host->path : "/v2";

	url = *path == '/'
		      ? string_format("%s%s", registry->origin, path)
		      : string_format("%s%s/%s/%s", registry->origin, api, registry->store.reference.repository, path);
	AUTO_FREE char *proxied = registry->stands_for ? url_with_query(url, "ns", registry->stands_for) : NULL;

	call_begin_at(call, registry, method, proxied ? proxied : url);
	for (size_t i = 0; registry->host && i < registry->host->headers.count; i++)
		strings_add(&call->request.headers, registry->host->headers.items[i]);
	return true;
}

void call_release(struct call *call)
{
	http_request_release(&call->request);
	free(call->scope);
	free(call->demanded_scope);
	free(call->credential);
	*call = (struct call){ 0 };
}

/* An upload's URL may name a storage service, which gets no credentials. */
bool call_prepare(void *context, struct http_request *request, struct error *err)
{
	struct call *call = context;

	call->status = 0;
	call->code[0] = '\0';
	request->no_proxy = url_is_loopback(strstr(request->url, "://") + strlen("://"));
	return !url_same_origin(request->url, call->registry->origin) || auth_add(call, request, err);
}

static void add_words(struct buffer *words, const char *separator, const json_t *value)
{
	AUTO_FREE char *dumped = json_is_string(value) ? NULL : json_dumps(value, JSON_COMPACT);
	const char *text = dumped ? dumped : json_string_value(value);

	/* An empty detail is "{}" or "[]". */
	if (text && strlen(text) > 2 && words->size < WORDS_LIMIT && !text_ends_with(buffer_text(words), text))
		buffer_format(words, "%s%.*s", words->size ? separator : "", WORDS_LIMIT, text);
}

char *refusal_words(const char *body, char *code, size_t code_size)
{
	static const char *const other_keys[] = { "error", "error_description", "message", "details" };
	AUTO_JSON json_t *reply = json_loads(body, 0, NULL);
	const json_t *errors = json_object_get(reply, "errors");
	const char *first = json_string_value(json_object_get(json_array_get(errors, 0), "code"));
	const char *title = reply ? NULL : strcasestr(body, "<title>");
	SCOPED(buffer) words = { 0 };

	snprintf(code, code_size, "%s", first ? first : "");
	for (size_t i = 0; i < json_array_size(errors); i++) {
		const json_t *error = json_array_get(errors, i);

		add_words(&words, "; ", json_object_get(error, "code"));
		add_words(&words, ": ", json_object_get(error, "message"));
		/* For refused credentials, it only repeats the request. */
		if (strcmp(code, "UNAUTHORIZED") != 0 || json_is_string(json_object_get(error, "detail")))
			add_words(&words, ": ", json_object_get(error, "detail"));
	}
	for (size_t i = 0; i < COUNT_OF(other_keys); i++)
		add_words(&words, ": ", json_object_get(reply, other_keys[i]));
	if (title) {
		title += strlen("<title>");
		buffer_format(&words, "a web page titled \"%.*s\"", (int)MIN(strcspn(title, "<"), 100), title);
	}
	return words.size ? buffer_take(&words) : NULL;
}

static void add_hint(struct call *call, struct error *err)
{
	struct registry *registry = call->registry;
	const char *repository_hint = registry->vendor->repository_hint;

	if (call->status == 507 || strcasestr(err->message, "quota") || strcasestr(err->message, "no space left")) {
		if (call->status != 429) {
			err->kind = ERROR_FAILED;
			error_hint(err, "free some of the registry's storage, or ask its administrator for more");
		}
	} else if (strcasestr(err->message, "immutable")) {
		error_hint(err, "this registry does not let a tag move: push under a new tag");
	} else if (call->status == 403 || strcmp(call->code, "DENIED") == 0) {
		auth_explain(registry, err);
	} else if (text_after(call->code, "NAME_")) {
		error_hint(err, "%s", repository_hint ? repository_hint : "check the repository's name");
	} else if (call->status >= 500) {
		error_hint(err,
			   "the fault is the registry's, and its log may say more; the same command can be run again");
	}
}

bool call_refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct call *call = context;
	AUTO_FREE char *words = refusal_words(http_text(response), call->code, sizeof(call->code));
	bool from_registry = url_same_origin(response->url, call->registry->origin);

	call->status = response->status;
	http_status_error(response, words, err);
	if (response->status == 401 && from_registry)
		return auth_renew(call, response, earlier, err);
	/* ECR answers a password that has expired with 403, not with a new challenge. */
	if (from_registry && (response->status == 403 || strcmp(call->code, "DENIED") == 0) &&
	    auth_denied(call, earlier, err))
		return true;
	/* A proxy answers so to a login that is too long for it, and a list may have a better one. */
	if (from_registry && (response->status == 400 || response->status == 431) &&
	    call->registry->store.options.credentials && auth_denied(call, earlier, err))
		return true;
	/* A signed URL may have run out; the registry hands out another. */
	if (response->other_origin && (response->status == 400 || response->status == 403))
		return earlier < 2;
	add_hint(call, err);
	return false;
}

bool call_accepted(void *context, const struct http_response *response, struct error *err)
{
	struct call *call = context;

	(void)err;
	for (size_t i = 0; i < response->headers.count; i++) {
		const char *header = response->headers.items[i], *text = strchr(header, '"');

		if (text && strcasestr(header, "Warning: 299 ") == header)
			registry_say_once(call->registry, REPORT_WARNING, "%s says: %s",
					  call->registry->store.reference.host, text);
	}
	return true;
}

struct http_response *call_run(struct call *call, struct buffer *body, size_t limit, struct error *err)
{
	const struct http_plan plan = { &call->request, call_prepare, call_refused, call_accepted, call };
	struct http_client *client = call->registry->store.options.http;

	return body ? http_call(client, &plan, body, limit, err) : http_fetch(client, &plan, err);
}

struct http_response *call_send(struct call *call, struct error *err)
{
	SCOPED(http_request) request = { 0 };

	/* A copy, so that no credentials stay behind for an attempt at another URL. */
	http_request_copy(&request, &call->request);
	return call_prepare(call, &request, err) ? http_send(call->registry->store.options.http, &request, err) : NULL;
}

struct http_response *call_try(struct call *call, struct error *err)
{
	for (unsigned earlier = 0; earlier < 2; earlier++) {
		AUTO(http_response) *response = call_send(call, err);

		if (response && response->status < 300)
			return TAKE(response);
		if (!response || !call_refused(call, response, earlier, err))
			break;
	}
	return NULL;
}
