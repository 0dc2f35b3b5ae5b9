/* A range of a resource as one reader, however many requests it takes. */
#include "databake/base/text.h"
#include "net.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

struct download {
	struct reader reader;
	struct http_download wanted;
	struct http_request request;
	struct http_retry retry;
	uint64_t position, end; /* in the resource; the end may be SIZE_UNKNOWN */
	uint64_t asked_from;    /* the position at the last request */
	char *etag, *modified;
	bool at_end;     /* a 416 has shown that nothing follows `position` */
	bool confirming; /* a reply has ended at `position`, and the next is to show whether the resource does */

	struct http_response *response;
	uint64_t response_position;
	/* Without a validator: the CRC of what was handed out, and of the same bytes as this response repeats them. */
	uint32_t given_crc, repeated_crc;
	bool repeats_all;
};

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct download *download = context;
	const struct http_plan *plan = &download->wanted.plan;

	/* go-containerregistry's server refuses a range with no end. */
	if (download->end != download->wanted.size || (download->position > 0 && download->end != SIZE_UNKNOWN))
		http_request_header(request, "Range", "bytes=%" PRIu64 "-%" PRIu64, download->position,
				    download->end - 1);
	else if (download->position > 0)
		http_request_header(request, "Range", "bytes=%" PRIu64 "-", download->position);
	return !plan->prepare || plan->prepare(plan->context, request, err);
}

static bool changed(const struct http_response *response, const char *what, struct error *err)
{
	error_set(err, "%s changed while it was being read: its %s is no longer the same", response->shown, what);
	return error_hint(err, "run the same command again once the source is at rest");
}

static bool check_validator(char **known, const struct http_response *response, const char *name, struct error *err)
{
	const char *value = http_header(response, name);

	if (value && !*known)
		*known = string_copy(value);
	return !value || http_same_validator(*known, value) || changed(response, name, err);
}

static bool check_size(struct download *download, const struct http_response *response, struct error *err)
{
	uint64_t total = http_total_size(response), *size = &download->wanted.size;

	if (total == SIZE_UNKNOWN || total == *size)
		return true;
	if (*size == SIZE_UNKNOWN && (download->end == SIZE_UNKNOWN ? download->position : download->end) <= total) {
		*size = total;
		download->end = MIN(download->end, total);
		return true;
	}
	if (*size == SIZE_UNKNOWN)
		return error_set(err, "%s has only %" PRIu64 " bytes, fewer than were asked for", response->shown,
				 total);
	return error_of_kind(err, download->wanted.immutable ? ERROR_DAMAGED : ERROR_FAILED,
			     "%s has %" PRIu64 " bytes, not the %" PRIu64
			     " expected: it has changed, or is not the data",
			     response->shown, total, *size);
}

static bool accepted(void *context, const struct http_response *response, struct error *err)
{
	struct download *download = context;
	const struct http_plan *plan = &download->wanted.plan;
	struct content_range range = { 0 };

	if (plan->accepted && !plan->accepted(plan->context, response, err))
		return false;
	if ((response->status != 200 && response->status != 203 && response->status != 206) ||
	    (response->status == 206 && (!content_range_parse(&range, http_header(response, "Content-Range")) ||
					 range.first > download->position || range.last < download->position))) {
		return error_set(err, "%s: the server answered %d, but not with the bytes that were asked for",
				 response->shown, response->status);
	}
	download->response_position = range.first;
	download->repeats_all = range.first <= download->wanted.offset;
	download->repeated_crc = 0;
	if (!download->wanted.immutable && !download->wanted.unversioned &&
	    (!check_validator(&download->etag, response, "ETag", err) ||
	     (!http_header(response, "ETag") && !check_validator(&download->modified, response, "Last-Modified", err))))
		return false;
	return check_size(download, response, err);
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct download *download = context;
	const struct http_plan *plan = &download->wanted.plan;

	if (response->status == 416 && download->end == SIZE_UNKNOWN &&
	    (download->confirming || http_total_size(response) == download->position)) {
		download->at_end = true;
		return false;
	}
	if (response->status == 412)
		changed(response, "ETag", err);
	return plan->refused && plan->refused(plan->context, response, earlier, err);
}

static bool request_rest(struct download *download, struct error *err)
{
	const struct http_plan plan = {
		.request = &download->request,
		.prepare = prepare,
		.refused = refused,
		.accepted = accepted,
		.context = download,
	};

	download->asked_from = download->position;
	download->response = fetch_with(&download->retry, &plan, err);
	if (download->at_end)
		download->end = download->position;
	return download->response || download->at_end;
}

/* A weak ETag may stay the same while the bytes change, so it can show a change but cannot rule one out. */
static bool lacks_validator(const struct download *download)
{
	if (download->wanted.immutable)
		return false;
	return download->etag ? text_after(download->etag, "W/") != NULL : !download->modified;
}

/*
 * Drops what a server that ignores Range sends before `position`. A file that is made anew for each request has no
 * validator, so only these bytes show that its rest would not fit the start that was handed out. Returns as a read
 * does.
 */
static ssize_t catch_up(struct download *download, struct error *err)
{
	bool compares = download->repeats_all && lacks_validator(download);

	while (download->response_position < download->position) {
		uint8_t dropped[16 * KiB];
		bool was_given = download->response_position >= download->wanted.offset;
		uint64_t left =
			(was_given ? download->position : download->wanted.offset) - download->response_position;
		ssize_t got = reader_read(&download->response->body, dropped, MIN(sizeof(dropped), left), err);

		if (got <= 0)
			return got;
		download->response_position += (uint64_t)got;
		if (compares && was_given)
			download->repeated_crc = (uint32_t)crc32_z(download->repeated_crc, dropped, (size_t)got);
	}
	download->repeats_all = false;
	if (!compares || download->repeated_crc == download->given_crc)
		return 1;
	/* A file that is made anew for each request cannot confirm its end. */
	if (download->confirming)
		return 0;
	changed(download->response, "start", err);
	return -1;
}

static ssize_t read_on(struct download *download, void *data, size_t size, struct error *err)
{
	struct reader *body = &download->response->body;
	ssize_t got = catch_up(download, err);

	if (got > 0)
		got = reader_read(body, data, MIN(size, download->end - download->position), err);
	if (got > 0) {
		download->response_position = download->position += (uint64_t)got;
		if (lacks_validator(download))
			download->given_crc = (uint32_t)crc32_z(download->given_crc, data, (size_t)got);
		download->confirming = false;
	} else if (got == 0 && download->end == SIZE_UNKNOWN &&
		   (download->confirming || download->response_position == download->position)) {
		download->confirming = download->wanted.confirm_end && !download->confirming;
		if (download->confirming)
			http_response_close(TAKE(download->response));
		else
			download->end = download->position;
	} else if (got == 0) {
		error_of_kind(err, ERROR_TRANSIENT, "%s: the data ended early, at byte %" PRIu64,
			      download->response->shown, download->response_position);
		return -1;
	}
	return got;
}

/* Where no header gave the length, only reading on shows that the resource is no longer than expected. */
static bool check_end(struct download *download, struct error *err)
{
	AUTO(http_response) *response = TAKE(download->response);
	struct error ignored;
	char extra;

	if (!response || response->length != SIZE_UNKNOWN || download->end != download->wanted.size ||
	    reader_read(&response->body, &extra, 1, &ignored) <= 0)
		return true;
	return changed(response, "size", err);
}

/* A reply that drips until it is given up is no progress, or it would be asked for again without end. */
static void note_progress(struct download *download, bool timed_out)
{
	if (download->position - download->asked_from > (timed_out ? download->request.min_progress : 0))
		http_retry_progress(&download->retry);
}

static ssize_t download_read(struct reader *self, void *data, size_t size, struct error *err)
{
	struct download *download = (struct download *)self;

	while (download->position < download->end) {
		ssize_t got;

		if (!download->response) {
			if (!request_rest(download, err))
				return -1;
			continue;
		}
		got = read_on(download, data, size, err);
		if (got <= 0)
			note_progress(download, got < 0 && err->errnum == ETIMEDOUT);
		if (got == 0 && !download->response)
			continue;
		if (got >= 0)
			return download->position < download->end || check_end(download, err) ? got : -1;
		http_response_close(TAKE(download->response));
		if (!http_retry_wait(&download->retry, NULL, err))
			return -1;
	}
	return 0;
}

static void download_close(struct reader *self)
{
	struct download *download = (struct download *)self;

	http_response_close(download->response);
	if (download->wanted.release)
		download->wanted.release(download->wanted.plan.context);
	http_request_release(&download->request);
	free(download->etag);
	free(download->modified);
	free(download);
}

struct reader *http_download(struct http_client *client, const struct http_download *wanted, struct error *err)
{
	struct download *download = NEW(struct download);
	AUTO(reader) *reader = &download->reader;

	*reader = (struct reader){ .read = download_read, .close = download_close };
	download->wanted = *wanted;
	download->retry = (struct http_retry){ .client = client, .until = wanted->plan.until };
	download->etag = string_copy(wanted->etag);
	if (wanted->plan.request)
		http_request_copy(&download->request, wanted->plan.request);
	if (wanted->offset > wanted->size ||
	    (wanted->length != SIZE_UNKNOWN && wanted->length > wanted->size - wanted->offset)) {
		error_of_kind(err, ERROR_DAMAGED, "a range at byte %" PRIu64 " passes the end of the data",
			      wanted->offset);
		return NULL;
	}
	download->position = wanted->offset;
	download->end = wanted->length == SIZE_UNKNOWN ? wanted->size : wanted->offset + wanted->length;
	if (download->position < download->end && !request_rest(download, err))
		return NULL;
	return TAKE(reader);
}
