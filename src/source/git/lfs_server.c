#include "lfs_server.h"

#include <pthread.h>
#include <string.h>

#include "databake/base/text.h"
#include "ssh.h"

#define MEDIA_TYPE "application/vnd.git-lfs+json"
#define REPLY_LIMIT (8 * MiB)
#define COMMAND_NOT_FOUND 127

struct lfs_server {
	const struct git_snapshot *snapshot;
	pthread_mutex_t lock;
	struct lfs_link endpoint;
};

struct question {
	struct lfs_server *server;
	char *body;
	bool too_large;
};

struct lfs_server *lfs_server_open(const struct git_snapshot *snapshot)
{
	struct lfs_server *server = NEW(struct lfs_server);

	server->snapshot = snapshot;
	pthread_mutex_init(&server->lock, NULL);
	return server;
}

void lfs_server_close(struct lfs_server *server)
{
	lfs_link_release(&server->endpoint);
	pthread_mutex_destroy(&server->lock);
	free(server);
}

static const char *configured_endpoint(const struct git_snapshot *snapshot)
{
	const struct git_settings *places[] = { &snapshot->config, &snapshot->session->settings, &snapshot->lfsconfig };
	const char *url = NULL;

	for (size_t i = 0; !url && i < COUNT_OF(places); i++)
		url = git_settings_get(places[i], "lfs.url");
	for (size_t i = 0; !url && i < COUNT_OF(places); i++)
		url = git_settings_get(places[i], "remote.origin.lfsurl");
	return url;
}

static char *endpoint_beside(const char *repository)
{
	return string_format("%s%s/info/lfs", repository, text_ends_with(repository, ".git") ? "" : ".git");
}

static char *endpoint_beside_ssh(const struct git_location *location)
{
	SCOPED(buffer) repository = { 0 };

	buffer_format(&repository, strchr(location->host, ':') ? "https://[%s]/" : "https://%s/", location->host);
	text_add_percent_encoded(&repository, location->path + (*location->path == '/'), "/");
	return endpoint_beside(repository.data);
}

static bool authenticate(struct lfs_server *server, const struct git_location *location, struct error *err)
{
	const struct git_session *session = server->snapshot->session;
	AUTO_FREE char *usual = endpoint_beside_ssh(location);
	SCOPED(buffer) answer = { 0 };
	AUTO(child) *ssh = ssh_start(session, location, "git-lfs-authenticate", "download", err);

	if (ssh && child_collect(ssh, &answer, err)) {
		json_auto_t *action = json_loads(buffer_text(&answer), 0, NULL);
		bool has_url = json_string_length(json_object_get(action, "href")) > 0;

		/* The answer may hold only a token. */
		if (!has_url)
			json_object_set_new(action, "href", json_string(usual));
		if (!lfs_link_parse(&server->endpoint, action))
			return error_set(err, "git-lfs-authenticate on %s gave no URL", location->host);
		server->endpoint.handed_out = has_url;
		return true;
	}
	if (!ssh || (child_status(ssh) != COMMAND_NOT_FOUND && !strstr(err->message, "git-lfs-authenticate")))
		return error_wrap(err, "git-lfs-authenticate on %s", location->host);
	server->endpoint.url = TAKE(usual);
	return true;
}

static bool discover(struct lfs_server *server, struct error *err)
{
	const struct git_snapshot *snapshot = server->snapshot;
	const char *configured = configured_endpoint(snapshot);
	const char *written = configured ? configured : git_settings_get(&snapshot->config, "remote.origin.url");
	AUTO_FREE char *url = written ? git_settings_rewrite(&snapshot->session->settings, written) : NULL;
	SCOPED(git_location) parsed = { 0 };
	const struct git_location *location = url ? &parsed : &snapshot->location;

	lfs_link_release(&server->endpoint);
	if (url && !git_location_parse(&parsed, url, err))
		return error_wrap(err, "the URL of the LFS server");
	if (location->protocol == PROTOCOL_SSH)
		return authenticate(server, location, err);
	if (location->protocol == PROTOCOL_LOCAL) {
		error_of_kind(err, ERROR_MISSING, "its LFS object is not on this machine, and no LFS server is named");
		return error_hint(err, "run `git lfs fetch` in the repository, or set lfs.url");
	}
	keyring_add(snapshot->session->keyring, location);
	server->endpoint.url = configured ? string_copy(location->url) : endpoint_beside(location->url);
	server->endpoint.handed_out = !url && snapshot->moved;
	return true;
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct question *question = context;
	struct lfs_server *server = question->server;

	pthread_mutex_lock(&server->lock);
	bool ok = lfs_link_is_fresh(&server->endpoint) || discover(server, err);

	if (ok)
		lfs_link_apply(&server->endpoint, request);
	pthread_mutex_unlock(&server->lock);
	if (!ok)
		return false;

	AUTO_FREE char *endpoint = request->url;

	request->url = string_format("%s%sobjects/batch", endpoint, text_ends_with(endpoint, "/") ? "" : "/");
	request->method = "POST";
	request->body = question->body;
	request->body_size = strlen(question->body);
	http_request_header(request, "Accept", MEDIA_TYPE);
	http_request_header(request, "Content-Type", MEDIA_TYPE);
	keyring_sign(server->snapshot->session->keyring, request);
	return true;
}

/* True when the endpoint came with a token, which asking over SSH again will replace. */
static bool drop_token(struct lfs_server *server)
{
	pthread_mutex_lock(&server->lock);
	bool had_one = server->endpoint.headers.count || !server->endpoint.url;

	if (had_one)
		lfs_link_release(&server->endpoint);
	pthread_mutex_unlock(&server->lock);
	return had_one;
}

static bool is_over_quota(int status, const char *message)
{
	return status == 507 || status == 509 ||
	       (message && (strcasestr(message, "quota") || strcasestr(message, "budget")));
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct question *question = context;
	struct keyring *keyring = question->server->snapshot->session->keyring;
	json_auto_t *body = json_loads(http_text(response), 0, NULL);
	const char *message = json_string_value(json_object_get(body, "message"));
	int status = response->status;

	http_status_error(response, message, err);
	question->too_large = status == 413;
	if (status != 429 && is_over_quota(status, message)) {
		err->kind = ERROR_FAILED;
		return error_hint(
			err, "the repository is over its LFS quota: its owner must raise it, or bake from a mirror");
	}
	if (status != 401 && status != 403 && status != 404)
		return false;
	if (status != 404 && !earlier && !response->other_origin &&
	    (drop_token(question->server) || keyring_search(keyring, response->url)))
		return true;
	return keyring_hint(keyring, response->url, err);
}

static char *format_question(const char *ref, const struct lfs_pointer *objects, size_t count)
{
	json_t *list = json_array();
	json_auto_t *body = json_pack("{ss s[s] so}", "operation", "download", "transfers", "basic", "objects", list);

	for (size_t i = 0; i < count; i++) {
		size_t first = 0;

		while (!digest_equal(&objects[first].oid, &objects[i].oid))
			first++;
		if (first == i)
			json_array_append_new(list, json_pack("{ss sI}", "oid",
							      digest_format(&objects[i].oid).text + DIGEST_HEX_OFFSET,
							      "size", (json_int_t)objects[i].size));
	}
	if (ref && text_after(ref, "refs/") && text_is_utf8(ref))
		json_object_set_new(body, "ref", json_pack("{ss}", "name", ref));
	return json_dumps(body, JSON_COMPACT);
}

bool lfs_server_ask(struct lfs_server *server, const struct lfs_pointer *objects, size_t count, struct lfs_link *links,
		    struct error *err)
{
	AUTO_FREE char *body = format_question(server->snapshot->ref, objects, count);
	struct question question = { .server = server, .body = body };
	struct http_plan plan = { .prepare = prepare, .refused = refused, .context = &question };
	SCOPED(buffer) text = { 0 };
	AUTO(http_response) *response =
		http_call(server->snapshot->session->context->http, &plan, &text, REPLY_LIMIT, err);
	size_t half = count / 2;

	if (!response && question.too_large && half)
		return lfs_server_ask(server, objects, half, links, err) &&
		       lfs_server_ask(server, objects + half, count - half, links + half, err);
	if (!response)
		return error_wrap(err, "Git LFS");

	json_auto_t *reply = json_loadb(buffer_text(&text), text.size, 0, NULL);

	if (!lfs_links_parse(links, objects, count, reply))
		return error_set(err, "Git LFS: %s: the answer is not that of an LFS server", response->shown);
	for (size_t i = 0; i < count; i++)
		if (!links[i].url && !links[i].refusal)
			links[i].refusal = string_copy("left out of the answer");
	return true;
}
