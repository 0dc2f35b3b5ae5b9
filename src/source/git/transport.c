#include "transport.h"

#include <git2/sys/transport.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "ssh.h"

#define REFS_PATH "/info/refs"
#define REFS_TYPE "application/x-git-upload-pack-advertisement"
#define REQUEST_TYPE "application/x-git-upload-pack-request"
#define RESULT_TYPE "application/x-git-upload-pack-result"

/* Over HTTP each request is a stream of its own. Over SSH one stream lasts for the whole conversation. */
struct stream {
	git_smart_subtransport_stream base;
	struct git_peer *peer;
	struct child *ssh;
	struct buffer request; /* empty when asking for the refs */
	struct http_response *response;
};

struct transport {
	git_smart_subtransport base;
	struct git_peer *peer;
	struct stream *ssh_stream;
};

static int fail(struct git_peer *peer)
{
	peer->failed = true;
	return GIT_ERROR;
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	const struct stream *stream = context;
	const char *base = stream->peer->location->url;

	(void)err;
	request->secret_path = *stream->peer->moved;
	if (stream->request.size) {
		request->method = "POST";
		request->url = string_format("%s/git-upload-pack", base);
		request->body = stream->request.data;
		request->body_size = stream->request.size;
		http_request_header(request, "Content-Type", REQUEST_TYPE);
		http_request_header(request, "Accept", RESULT_TYPE);
	} else {
		request->url = string_format("%s" REFS_PATH "?service=git-upload-pack", base);
	}
	/* Some hosts speak the protocol only to agents that start with "git/". */
	http_request_header(request, "User-Agent", "git/2.0 (databake " DATABAKE_VERSION ")");
	keyring_sign(stream->peer->session->keyring, request);
	return true;
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	const struct stream *stream = context;
	struct keyring *keyring = stream->peer->session->keyring;

	if (response->status != 401 && response->status != 403 && response->status != 404)
		return false;
	if (response->status == 401 && !earlier && !response->other_origin && keyring_search(keyring, response->url))
		return true;
	return keyring_hint(keyring, response->url, err);
}

static bool accepted(void *context, const struct http_response *response, struct error *err)
{
	const struct stream *stream = context;
	const char *type = http_header(response, "Content-Type");

	if (type && text_after(type, stream->request.size ? RESULT_TYPE : REFS_TYPE))
		return true;
	error_set(err, "the server answered with %s, not with Git's smart protocol", type ? type : "no content type");
	return error_hint(err,
			  "check that this is the URL that `git clone` takes, and that no login page is in the way");
}

static void follow_move(struct git_peer *peer, const struct http_response *response)
{
	SCOPED(url) url = { 0 };
	struct error ignored;

	if (!url_parse(&url, response->url, &ignored) || !text_ends_with(url.path, REFS_PATH))
		return;

	char *moved = string_format("%s://%s%.*s", url.scheme, url.authority,
				    (int)(strlen(url.path) - strlen(REFS_PATH)), url.path);

	*peer->moved |= strcmp(moved, peer->location->url) != 0;
	free(peer->location->url);
	peer->location->url = moved;
}

static ssize_t read_http(struct stream *stream, char *data, size_t size, struct error *err)
{
	if (!stream->response) {
		struct http_plan plan = {
			.prepare = prepare, .refused = refused, .accepted = accepted, .context = stream
		};

		stream->response = http_fetch(stream->peer->session->context->http, &plan, err);
		if (!stream->response)
			return -1;
		if (!stream->request.size)
			follow_move(stream->peer, stream->response);
	}
	return reader_read(&stream->response->body, data, size, err);
}

static int stream_read(git_smart_subtransport_stream *self, char *data, size_t size, size_t *count)
{
	struct stream *stream = (struct stream *)self;
	struct error *err = &stream->peer->failure;
	ssize_t got = stream->ssh ? child_read(stream->ssh, data, size, err) : read_http(stream, data, size, err);

	/* The protocol marks its own end, so libgit2 never reads up to the stream's. */
	if (got == 0)
		error_of_kind(err, ERROR_TRANSIENT, "the server ended its answer early");
	*count = MAX(got, 0);
	return got > 0 ? 0 : fail(stream->peer);
}

static int stream_write(git_smart_subtransport_stream *self, const char *data, size_t size)
{
	struct stream *stream = (struct stream *)self;

	if (stream->ssh)
		return child_write(stream->ssh, data, size, &stream->peer->failure) ? 0 : fail(stream->peer);
	buffer_add(&stream->request, data, size);
	return 0;
}

static void stream_free(git_smart_subtransport_stream *self)
{
	struct stream *stream = (struct stream *)self;

	if (stream->ssh) {
		((struct transport *)self->subtransport)->ssh_stream = NULL;
		child_close(stream->ssh);
	}
	if (stream->response)
		http_response_close(stream->response);
	buffer_release(&stream->request);
	free(stream);
}

static int transport_action(git_smart_subtransport_stream **out, git_smart_subtransport *self, const char *url,
			    git_smart_service_t service)
{
	struct transport *transport = (struct transport *)self;
	struct git_peer *peer = transport->peer;
	struct child *ssh = NULL;

	(void)url;
	if (service == GIT_SERVICE_UPLOADPACK && transport->ssh_stream) {
		*out = &transport->ssh_stream->base;
		return 0;
	}
	if (peer->location->protocol == PROTOCOL_SSH) {
		ssh = ssh_start(peer->session, peer->location, "git-upload-pack", NULL, &peer->failure);
		if (!ssh)
			return fail(peer);
	}
	struct stream *stream = NEW(struct stream);

	*stream = (struct stream){ .base = { self, stream_read, stream_write, stream_free }, .peer = peer, .ssh = ssh };
	if (ssh)
		transport->ssh_stream = stream;
	*out = &stream->base;
	return 0;
}

static int transport_close(git_smart_subtransport *self)
{
	(void)self;
	return 0;
}

static void transport_free(git_smart_subtransport *self)
{
	free(self);
}

static int transport_open(git_smart_subtransport **out, git_transport *owner, void *peer)
{
	struct transport *transport = NEW(struct transport);

	(void)owner;
	*transport = (struct transport){ .base = { transport_action, transport_close, transport_free }, .peer = peer };
	*out = &transport->base;
	return 0;
}

static int choose_transport(git_transport **out, git_remote *owner, void *payload)
{
	struct git_peer *peer = payload;
	git_smart_subtransport_definition definition = {
		.callback = transport_open,
		.rpc = peer->location->protocol == PROTOCOL_HTTP,
		.param = peer,
	};

	return git_transport_smart(out, owner, &definition);
}

static int on_progress(const git_indexer_progress *progress, void *payload)
{
	struct git_peer *peer = payload;

	REPORT_ADD(peer->session->context->report, done_bytes, progress->received_bytes - peer->received);
	peer->received = progress->received_bytes;
	return cancel_check(&peer->failure) ? 0 : fail(peer);
}

void git_peer_set_callbacks(struct git_peer *peer, git_remote_callbacks *callbacks)
{
	callbacks->transport = choose_transport;
	callbacks->transfer_progress = on_progress;
	callbacks->payload = peer;
}

bool git_peer_error(const struct git_peer *peer, struct error *err)
{
	if (!peer->failed)
		return libgit2_error(err);
	*err = peer->failure;
	return false;
}
