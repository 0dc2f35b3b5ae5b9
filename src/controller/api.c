#include "api.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "databake/cloud/tokens.h"

#define REPLY_LIMIT (64 * MiB)
#define WATCH_SECONDS 300
#define DEPTH_LIMIT 100
#define DIGITS_LIMIT 18
#define READ_SIZE (16 * KiB)

const char *text_at(const json_t *object, const char *path)
{
	const char *text = json_string_value(k8s_field(object, path));

	return text ? text : "";
}

json_int_t number_at(const json_t *object, const char *path)
{
	return json_integer_value(k8s_field(object, path));
}

char *api_path(enum kind kind, const char *namespace, const char *rest)
{
	static const struct {
		const char *group, *resource;
	} kinds[] = {
		[KIND_DATASET] = { "apis/" DATASET_GROUP "/" DATASET_VERSION, "datasets" },
		[KIND_JOB] = { "apis/batch/v1", "jobs" },
		[KIND_CRON_JOB] = { "apis/batch/v1", "cronjobs" },
		[KIND_DAEMON_SET] = { "apis/apps/v1", "daemonsets" },
		[KIND_POD] = { "api/v1", "pods" },
		[KIND_EVENT] = { "api/v1", "events" },
	};

	return string_format("/%s/%s%s%s%s%s", kinds[kind].group, namespace ? "namespaces/" : "",
			     namespace ? namespace : "", namespace ? "/" : "", kinds[kind].resource, rest);
}

static bool refuse(struct http_response *response, struct error *err)
{
	AUTO_JSON json_t *status = json_loads(http_text(response), 0, NULL);
	int code = response->status;

	http_status_error(response, NULL, err);
	if (*text_at(status, "message"))
		error_of_kind(err, err->kind, "the API server refused: %s", text_at(status, "message"));
	err->errnum = code == 409 ? EEXIST : code == 422 ? EINVAL : 0;
	return false;
}

/* The kubelet replaces the token's file before the token expires. */
static struct http_response *send_request(const struct api *api, struct http_request *request, const char *path,
					  struct error *err)
{
	AUTO_FREE char *token = token_file_read(api->options->token_file, err);

	if (!token)
		return NULL;
	request->url = string_format("%s%s", api->options->server, path);
	request->no_proxy = request->no_redirects = true;
	http_request_header(request, "Authorization", "Bearer %s", token);
	http_request_header(request, "Accept", "application/json");
	AUTO(http_response) *response = http_send(api->http, request, err);

	return response && (response->status < 300 || refuse(response, err)) ? TAKE(response) : NULL;
}

/* Returns the last quote of the string that starts at `at`. A NUL in a key becomes U+FFFD. */
static char *tame_string(char *at, const char *end)
{
	char *last = at + 1;

	while (last < end && *last != '"')
		last += *last == '\\' ? 2 : 1;
	for (; last + 1 < end && last[1] == ':' && at < last; at += *at == '\\' ? 2 : 1)
		if (last - at >= 6 && !memcmp(at, "\\u0000", 6))
			memcpy(at + 2, (char[]){ 'f', 'f', 'f', 'd' }, 4);
	return last;
}

/*
 * The API server stores some JSON that jansson refuses, and one such object of any user would end every list. So NULs
 * in keys, integers past 64 bits and very deep values are overwritten with something harmless.
 */
static void tame(char *at, const char *end)
{
	for (size_t depth = 0, digits = 0; at < end; at++) {
		char *start = at;

		depth -= depth && (*at == '}' || *at == ']');
		bool is_too_deep = depth > DEPTH_LIMIT;

		depth += *at == '{' || *at == '[';
		digits = isdigit((unsigned char)*at) ? digits + 1 : 0;
		if (*at == '"')
			at = tame_string(at, end);
		if (is_too_deep)
			memset(start, ' ', (size_t)(MIN(at + 1, end) - start));
		else if (digits > DIGITS_LIMIT)
			*at = ' ';
	}
}

static json_t *parse(char *text, size_t size, struct error *err)
{
	json_t *value = json_loadb(text, size, JSON_ALLOW_NUL, NULL);

	if (!value && size) {
		tame(text, text + size);
		value = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
	}
	if (!value)
		error_set(err, "the API server's reply is not JSON");
	return value;
}

json_t *api_call(const struct api *api, const char *method, const char *path, const json_t *body, struct error *err)
{
	AUTO_FREE char *text = body ? memory_checked(json_dumps(body, JSON_COMPACT)) : NULL;
	SCOPED(http_request) request = { .method = method, .body = text, .body_size = text ? strlen(text) : 0 };
	SCOPED(buffer) reply = { 0 };

	if (text)
		http_request_header(&request, "Content-Type",
				    strcmp(method, "PATCH") ? "application/json" : "application/apply-patch+yaml");
	AUTO(http_response) *response = send_request(api, &request, path, err);

	return response && reader_all(&response->body, &reply, REPLY_LIMIT, err) ? parse(reply.data, reply.size, err)
										 : NULL;
}

/* Each event is one line. */
static bool visit_lines(struct buffer *text, api_event_visitor *visit, void *context, struct error *err)
{
	size_t start = 0;

	for (const char *end; (end = memchr(text->data + start, '\n', text->size - start));
	     start = (size_t)(end + 1 - text->data)) {
		AUTO_JSON json_t *event = parse(text->data + start, (size_t)(end - text->data) - start, err);

		if (!event)
			return false;
		if (!strcmp(text_at(event, "type"), "ERROR"))
			return error_set(err, "the watch has ended: %s", text_at(event, "object.message"));
		if (!visit(context, text_at(event, "type"), json_object_get(event, "object"), err))
			return false;
	}
	memmove(text->data, text->data + start, text->size - start);
	buffer_truncate(text, text->size - start);
	return text->size <= REPLY_LIMIT || error_set(err, "an event of the watch has no end");
}

bool api_watch(const struct api *api, const char *path, const char *version, api_event_visitor *visit, void *context,
	       struct error *err)
{
	AUTO_FREE char *watch =
		string_format("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s", path,
			      WATCH_SECONDS, version);
	SCOPED(http_request) request = { .stall_seconds = WATCH_SECONDS + 30 };
	AUTO(http_response) *response = send_request(api, &request, watch, err);
	SCOPED(buffer) text = { 0 };
	char piece[READ_SIZE];
	ssize_t got = -1;

	while (response && (got = reader_read(&response->body, piece, sizeof(piece), err)) > 0) {
		buffer_add(&text, piece, (size_t)got);
		if (!visit_lines(&text, visit, context, err))
			return false;
	}
	return got == 0;
}
