#include "service.h"

#include <jansson.h>
#include <string.h>
#include <strings.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/cloud/aws_credentials.h"
#include "databake/io/codec.h"
#include "databake/markup/xml.h"
#include "databake/net/url.h"
#include "endpoints.h"

#define REPLY_LIMIT (16 * MiB)
/* The quota of new downloads is counted over five minutes, which is longer than the usual retries last. */
#define QUOTA_RETRY_SECONDS 420.0
#define MIN_QUOTA_PAUSE 0.25
#define MAX_QUOTA_PAUSE 20.0

struct service {
	const char *project;
	const struct source_context *context;
	struct endpoints endpoints;
	struct credential_chain *credentials; /* NULL when anonymous */
	atomic_bool wants_v2[2];              /* the API, and the tunnel */
	atomic_bool told_of_cleartext, told_of_quota;
};

/* One request, through all its attempts. */
struct call {
	struct service *service;
	const struct odps_request *request;
	struct access_key key;
	bool v2, renewed, tried_both, over_quota;
};

static void call_release(struct call *call)
{
	access_key_release(&call->key);
}

static void warn_of_cleartext(struct service *service, const char *endpoint)
{
	const char *authority = text_after(endpoint, "http://");

	if (authority && !url_is_loopback(authority) && !atomic_exchange(&service->told_of_cleartext, true))
		report_warning(service->context->report,
			       "%s has no TLS, so the security token and the rows travel in the clear; use https://",
			       endpoint);
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct call *call = context;
	struct service *service = call->service;
	const char *endpoint = call->request->to_tunnel ? service->endpoints.tunnel : service->endpoints.api;
	struct odps_request whole = *call->request;
	size_t last = 0;

	if (service->credentials && !credential_chain_get(service->credentials, &call->key, err))
		return false;
	if (service->credentials && !call->key.id) {
		error_set(err, "there is no key for MaxCompute");
		return error_hint(err, "set ALIBABA_CLOUD_ACCESS_KEY_ID and ALIBABA_CLOUD_ACCESS_KEY_SECRET, or "
				       "ALIBABA_CLOUD_CREDENTIALS_URI");
	}
	if (call->key.token)
		warn_of_cleartext(service, endpoint);
	while (last + 1 < ODPS_PARAMETER_LIMIT && whole.parameters[last].name)
		last++;
	whole.parameters[last] = (struct odps_parameter){ "curr_project", service->project };
	odps_sign(&whole, endpoint,
		  &(struct odps_signer){ &call->key, call->v2 ? NULL : service->endpoints.region, time(NULL) },
		  request);
	return true;
}

/* The API refuses in XML, and the tunnel in JSON. Never NULL. */
static char *refusal_field(const char *body, const char *name)
{
	json_auto_t *root = json_loads(body, 0, NULL);
	SCOPED(buffer) document = { 0 };
	char *found;

	buffer_add_string(&document, body);
	found = root ? string_copy(json_string_value(json_object_get(root, name))) : xml_find(&document, name);
	return found ? found : string_copy("");
}

/* A server may quote the request that it refuses. */
static void blot_out(char *text, const char *secret)
{
	while (secret && *secret && (text = strstr(text, secret))) {
		memset(text, '*', strlen(secret));
		text += strlen(secret);
	}
}

static bool concerns_signature(int status, const char *words)
{
	return status == 401 || status == 403 || strstr(words, "ODPS-041") || strcasestr(words, "invalid or missing") ||
	       strcasestr(words, "need ak v3 support") || strcasestr(words, "accesskey acl denied");
}

static bool try_other_credentials(struct call *call)
{
	struct service *service = call->service;

	if (!service->credentials)
		return false;
	/* Only once, or an agent that always has a newer key would keep the other signature from being tried. */
	if (!call->renewed && credential_chain_renew(service->credentials, &call->key))
		return call->renewed = true;
	if (call->tried_both || !service->endpoints.region)
		return false;
	call->v2 = !call->v2;
	return call->tried_both = true;
}

static void advise(const char *code, struct error *err)
{
	static const char download_again[] = "a download lasts 24 hours, and ends when its data is replaced: run the "
					     "build again, which keeps the layers that are still good";
	static const char check_names[] =
		"check the names in the URL, and that --region or --endpoint is the project's";
	static const struct {
		const char *code, *hint;
	} hints[] = {
		{ "StatusConflict", download_again },
		{ "NoSuchDownload", download_again },
		{ "TableModified", download_again },
		{ "DataVersionConflict", download_again },
		{ "NoSuchObject", check_names },
		{ "NoSuchProject", check_names },
		{ "NoSuchTable", check_names },
		{ "NoPermission",
		  "the key needs Describe and Select on the table, and Download where the project controls that" },
		{ "RequestTimeTooSkewed", "set this machine's clock" },
	};

	for (size_t i = 0; i < COUNT_OF(hints); i++) {
		if (!strcmp(code, hints[i].code)) {
			err->kind = err->kind == ERROR_TRANSIENT ? ERROR_FAILED : err->kind;
			error_hint(err, "%s", hints[i].hint);
		}
	}
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct call *call = context;
	const char *body = http_text(response);
	AUTO_FREE char *code = refusal_field(body, "Code"), *message = refusal_field(body, "Message");
	AUTO_FREE char *id = refusal_field(body, "RequestId");
	AUTO_FREE char *words =
		string_format("%s%s%s%s%s%s", *code ? code : "no reason was given", *message ? ": " : "", message,
			      *id ? " (request " : "", id, *id ? ")" : "");

	(void)earlier;
	blot_out(words, call->key.token);
	blot_out(words, call->key.secret);
	http_status_error(response, words, err);
	call->over_quota = response->status == 429 || !strcmp(code, "FlowExceeded") || !strcmp(code, "SlotExceeded") ||
			   !strcmp(code, "QPSExceeded");
	if (call->over_quota) {
		err->kind = ERROR_FAILED;
		return error_hint(err, "the project's tunnel quota is used up: lower --jobs, or try later");
	}
	/* The key was understood, and a refusal of the other signature would hide why it will not do. */
	if (strcmp(code, "NoPermission") != 0 && concerns_signature(response->status, words)) {
		if (try_other_credentials(call))
			return true;
		error_hint(err, "check the key, its security token, and its rights on the table");
	}
	advise(code, err);
	return false;
}

static bool accepted(void *context, const struct http_response *response, struct error *err)
{
	struct call *call = context;

	if (response->status >= 300) {
		error_set(err, "the server answers with a redirect (%d), which a signed request does not follow",
			  response->status);
		return error_hint(err, "check %s", call->request->to_tunnel ? "--tunnel-endpoint" : "--endpoint");
	}
	call->service->wants_v2[call->request->to_tunnel] = call->v2;
	return true;
}

/* Without `reply`, the body is left unread. */
static struct http_response *ask(struct service *service, const struct odps_request *request, struct buffer *reply,
				 struct error *err)
{
	double deadline = clock_seconds() + QUOTA_RETRY_SECONDS, pause = MIN_QUOTA_PAUSE;
	struct http_client *client = service->context->http;

	for (;;) {
		SCOPED(call) call = { service, request, .v2 = service->wants_v2[request->to_tunnel] };
		struct http_plan plan = { NULL, prepare, refused, accepted, &call };
		struct http_response *response =
			reply ? http_call(client, &plan, reply, REPLY_LIMIT, err) : http_fetch(client, &plan, err);

		if (response || !call.over_quota || clock_seconds() > deadline)
			return response;
		if (!atomic_exchange(&service->told_of_quota, true))
			report_notice(service->context->report, "%s; waiting for the quota", err->message);
		if (!cancel_sleep(pause, err))
			return NULL;
		pause = MIN(pause * 2, MAX_QUOTA_PAUSE);
	}
}

static time_t server_time(const struct http_response *response)
{
	time_t theirs = http_header_time(response, "Date");

	return theirs < 0 ? time(NULL) : theirs;
}

bool service_call(struct service *service, const struct odps_request *request, struct buffer *reply, time_t *clock,
		  struct error *err)
{
	AUTO(http_response) *response = ask(service, request, reply, err);

	if (response && clock)
		*clock = server_time(response);
	return response != NULL;
}

struct reader *service_stream(struct service *service, const struct odps_request *request, struct error *err)
{
	struct http_response *response = ask(service, request, NULL, err);
	const char *coding = response ? http_header(response, "Content-Encoding") : NULL;

	if (!response)
		return NULL;
	if (!coding || !strcasecmp(coding, "identity"))
		return &response->body;
	if (!strcasecmp(coding, "deflate"))
		return codec_reader(CODEC_ZLIB, &response->body);
	error_set(err, "the tunnel compresses with %s, which it was not asked for", coding);
	http_response_close(response);
	return NULL;
}

bool service_find_tunnel(struct service *service, struct error *err)
{
	AUTO_FREE char *path = string_format("/projects/%s/tunnel", service->project);
	SCOPED(buffer) answer = { 0 };

	return service->endpoints.tunnel ||
	       (service_call(service, &(struct odps_request){ "GET", path, { { "service", "" } } }, &answer, NULL,
			     err) &&
		endpoints_accept_tunnel(&service->endpoints, buffer_text(&answer), err));
}

const char *service_endpoint(const struct service *service)
{
	return service->endpoints.api;
}

struct http_client *service_client(const struct service *service)
{
	return service->context->http;
}

struct service *service_open(const char *project, const struct source_options *options,
			     const struct source_context *context, struct error *err)
{
	struct service *service = NEW(struct service);

	service->project = project;
	service->context = context;
	if (!options->anonymous)
		service->credentials = credential_chain_open(&(struct credential_settings){
			context->http, context->environment, .alibaba = true, .maxcompute = true });
	if (endpoints_resolve(&service->endpoints, options, context->environment, err))
		return service;
	service_close(service);
	return NULL;
}

void service_close(struct service *service)
{
	if (!service)
		return;
	credential_chain_close(service->credentials);
	endpoints_release(&service->endpoints);
	free(service);
}
