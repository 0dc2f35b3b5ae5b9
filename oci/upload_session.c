#include <inttypes.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "databake/net/url.h"
#include "upload.h"

/* A chunk up to this size is kept in memory until the registry has confirmed it. */
#define HELD_CHUNK_LIMIT (32 * MiB)
#define REDIRECTS_LIMIT 5
#define ABORT_TRIES 3
/* In stall timeouts. A registry may move or hash the whole blob before it answers; a proxy may pass it all on first. */
#define PATCH_STALLS 5
#define CLOSE_STALLS 15

static bool take_location(struct upload *upload, const struct http_response *response)
{
	const char *header = http_header(response, "Location");
	AUTO_FREE char *resolved = header && *header ? url_resolve(response->url, header) : NULL;

	if (resolved) {
		free(upload->location);
		upload->location = registry_url(upload->registry, resolved);
	}
	return resolved != NULL;
}

static bool push_refused(const struct call *call, struct error *err)
{
	const char *hint = call->registry->vendor->repository_hint;

	if (err->kind == ERROR_MISSING)
		err->kind = ERROR_FAILED;
	if (err->hint[0] || call->status < 400)
		return false;
	if (call->status == 405)
		return error_hint(err, "the registry may be read-only, or a mirror");
	return error_hint(err, "%s",
			  hint ? hint : "check that this is a registry, and that the repository may be pushed to");
}

bool session_open(struct upload *upload, const char *from, struct error *err)
{
	struct registry *registry = upload->registry;
	AUTO_FREE char *query =
		from ? string_format("?mount=%s&from=%s", digest_format(&upload->feed.maker->digest).text, from) : NULL;
	AUTO(http_response) *response = NULL;
	SCOPED(call) call = { 0 };
	const char *minimum;

	registry->writing = true;
	if (!call_begin(&call, registry, "POST", err, "blobs/uploads/%s", query ? query : ""))
		return false;
	if (from) {
		/* One try: uploading is the answer to any failure. */
		call.scope = string_format("repository:%s:pull", from);
		response = call_try(&call, err);
		upload->stored = response && response->status == 201;
		if (!response || response->status != 202)
			return upload->stored || session_open(upload, NULL, err);
	} else if (!(response = call_run(&call, NULL, 0, err))) {
		return push_refused(&call, err);
	}
	upload->offset = 0;
	if ((minimum = http_header(response, "OCI-Chunk-Min-Length")))
		text_to_u64(minimum, &upload->choice.min_chunk_size);
	if (take_location(upload, response))
		return true;
	error_set(err, "%s answered %d to the start of an upload, but gave no URL for it", registry->origin,
		  response->status);
	return error_hint(err, "check that this is the registry's own host name");
}

/* A request without a body to the session's URL, even after Ctrl-C if it is `aborting`. NULL unless it succeeds. */
static struct http_response *ask_session(const struct upload *upload, const char *method, bool aborting, int *status)
{
	SCOPED(call) call = { 0 };
	struct error ignored;

	call_begin_at(&call, upload->registry, method, upload->location);
	call.request.despite_cancel = aborting;
	struct http_response *response = call_try(&call, &ignored);

	*status = call.status;
	return response;
}

/* Distribution's URLs hold an offset. Version 3 answers a stale one with 416, and keeps what has arrived. */
void session_abort(struct upload *upload)
{
	int status;

	for (int tries = 0; upload->location && tries < ABORT_TRIES; tries++) {
		http_response_close(ask_session(upload, "DELETE", true, &status));
		AUTO(http_response) *current = status == 416 ? ask_session(upload, "GET", true, &status) : NULL;

		if (!current || !take_location(upload, current))
			break;
	}
	free(TAKE(upload->location));
}

bool session_find_offset(struct upload *upload)
{
	AUTO(http_response) *response = ask_session(upload, "GET", false, &(int){ 0 });
	const char *range;
	uint64_t last;

	if (!response || !(range = http_header(response, "Range")) || !(range = strstr(range, "0-")))
		return false;
	take_location(upload, response);
	/* "0-0" means one byte or none. If it was one, the next request is refused and the upload starts again. */
	if (strcmp(range, "0--1") == 0 || strcmp(range, "0-0") == 0)
		upload->offset = 0;
	else if (text_to_u64(range + 2, &last) && last < upload->feed.maker->size)
		upload->offset = last + 1;
	else
		return false;
	return true;
}

bool session_blob_appeared(struct upload *upload)
{
	const struct blob_maker *maker = upload->feed.maker;
	const struct descriptor blob = { .digest = maker->digest, .size = maker->size };
	struct error ignored;

	if (!upload->stored && maker->has_digest)
		registry_lists_blob(&upload->registry->store, &blob, &upload->stored, &ignored);
	return upload->stored;
}

static bool stop_waiting(void *context)
{
	struct upload *upload = context;

	registry_say_once(upload->registry, REPORT_NOTICE, "waiting for %s to finish storing a blob",
			  upload->registry->store.reference.host);
	return session_blob_appeared(upload);
}

static enum outcome judge(const struct call *call, struct error *err)
{
	int status = call->status;

	if (status == 429 || status == 503)
		return err->kind == ERROR_TRANSIENT ? OUTCOME_BUSY : OUTCOME_FAILED;
	if (err->kind == ERROR_TRANSIENT || status == 499)
		return OUTCOME_INTERRUPTED;
	if (status == 413)
		return OUTCOME_TOO_LARGE;
	if (strcmp(call->code, "DIGEST_INVALID") == 0)
		return OUTCOME_WRONG_DIGEST;
	if (status == 404 || status == 410 || strcmp(call->code, "BLOB_UPLOAD_UNKNOWN") == 0)
		return OUTCOME_LOST;
	if (status == 401 || strcmp(call->code, "DENIED") == 0 || (status >= 500 && status != 501) ||
	    strcasestr(err->message, "quota"))
		return OUTCOME_FAILED;
	/* A bare 403 may come from a firewall that does not know PATCH. */
	return OUTCOME_REFUSED;
}

static void blame_location(const struct call *call, struct error *err)
{
	if (!url_same_origin(call->request.url, call->registry->origin))
		error_hint(
			err,
			"the registry named this address for the upload, in a Location header: a reverse proxy "
			"must pass on the Host header with its port, or the registry must be told its public address");
}

/* Sends `length` bytes from the session's offset. A stale token or a redirect means sending them again. */
static enum outcome send_range(struct upload *upload, struct call *call, uint64_t length, bool hold, struct error *err)
{
	struct http_request *request = &call->request;

	http_request_header(request, "Content-Type", "application/octet-stream");
	for (unsigned earlier = 0;; earlier++) {
		AUTO(http_response) *response = NULL;
		AUTO_FREE char *target = NULL;
		double began = clock_seconds();

		http_response_close(TAKE(upload->refusal));
		if (request->body_size || !upload->feed.maker->has_digest) {
			request->body_reader =
				(hold ? feed_held_range : feed_range)(&upload->feed, upload->offset, length, err);
			if (!request->body_reader)
				return OUTCOME_FAILED;
		}
		if (!(response = call_send(call, err))) {
			if (!upload->feed.failed && err->kind != ERROR_CANCELLED)
				blame_location(call, err);
			return upload->feed.failed || err->kind != ERROR_TRANSIENT ? OUTCOME_FAILED
										   : OUTCOME_INTERRUPTED;
		}
		if (response->status < 300) {
			call_accepted(call, response, err);
			take_location(upload, response);
			upload->offset += length;
			return OUTCOME_DONE;
		}
		if (response->status < 400 && earlier < REDIRECTS_LIMIT && http_header(response, "Location") &&
		    (target = url_resolve(response->url, http_header(response, "Location")))) {
			free(request->url);
			request->url = registry_url(call->registry, target);
		} else if (!call_refused(call, response, earlier, err)) {
			upload->refusal = TAKE(response);
			return judge(call, err);
		} else if (call->status == 401 && earlier > 0 && length > 0 &&
			   upload->feed.offset == upload->feed.end && clock_seconds() - began > 1) {
			/* Even a new token did not last: a proxy takes in the whole body before it passes the request
			 * on. */
			upload->refusal = TAKE(response);
			return OUTCOME_TOO_SLOW;
		}
	}
}

enum outcome session_patch(struct upload *upload, uint64_t length, bool as_chunk, struct error *err)
{
	SCOPED(call) call = { 0 };

	call_begin_at(&call, upload->registry, "PATCH", upload->location);
	/*
	 * A stream states no length although we know it: registries that cap chunks take one with a length for a chunk.
	 */
	call.request.body_size = as_chunk ? length : SIZE_UNKNOWN;
	call.request.reply_stalls = PATCH_STALLS + (unsigned)(length / GiB);
	if (as_chunk)
		http_request_header(&call.request, "Content-Range", "%" PRIu64 "-%" PRIu64, upload->offset,
				    upload->offset + length - 1);
	if (as_chunk && upload->own_connections)
		http_request_header(&call.request, "Connection", "close");
	return send_range(upload, &call, length, as_chunk && length <= HELD_CHUNK_LIMIT, err);
}

enum outcome session_close(struct upload *upload, bool with_blob, struct error *err)
{
	const struct blob_maker *maker = upload->feed.maker;
	AUTO_FREE char *url = url_with_query(upload->location, "digest", digest_format(&maker->digest).text);
	SCOPED(call) call = { 0 };
	enum outcome outcome;

	call_begin_at(&call, upload->registry, "PUT", url);
	call.request.body_size = with_blob ? maker->size : 0;
	call.request.reply_stalls = CLOSE_STALLS + (unsigned)(maker->size / GiB);
	call.request.stop_waiting = stop_waiting;
	call.request.context = upload;
	outcome = send_range(upload, &call, call.request.body_size, false, err);
	upload->stored |= outcome == OUTCOME_DONE;
	return upload->stored ? OUTCOME_DONE : outcome;
}

bool registry_check_write(struct store *self, struct error *err)
{
	struct upload upload = { .registry = (struct registry *)self };

	if (!session_open(&upload, NULL, err))
		return false;
	session_abort(&upload);
	return true;
}
