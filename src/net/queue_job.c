/* One range of a queue: its requests, and where their bytes go. */
#include <inttypes.h>

#include "queue.h"

/* A straggler gets twice the time with each restart, and then as long as it is not silent. */
#define MAX_RESTARTS 4
#define MAX_REFUSALS 3
#define MIN_RECEIVE_BUFFER (16 * KiB)
#define MAX_RECEIVE_BUFFER (256 * KiB)
/* The body of a refusal or a redirect is read up to this size, which keeps the connection. */
#define DROPPED_LIMIT (64 * KiB)

struct job *job_open(struct http_range *range)
{
	struct job *job = NEW(struct job);

	job->range = range;
	job->scope = cancel_current();
	job->queued_at = clock_seconds();
	for (size_t i = 0; i < range->part_count; i++)
		job->length += range->parts[i].iov_len;
	if (job->length && redirect_chain_begin(&job->chain, &range->request, &(struct error){ 0 }))
		return job;
	job_close(job);
	return NULL;
}

static bool brings_the_rest(const struct job *job)
{
	const struct http_response *response = &job->exchange.response;
	uint64_t position = job->range->offset + job->received;
	struct content_range range;

	if (response->status == 200)
		return job->length - job->received == job->range->size;
	return response->status == 206 && content_range_parse(&range, http_header(response, "Content-Range")) &&
	       range.first == position && (range.total == job->range->size || range.total == SIZE_UNKNOWN);
}

static void scatter(struct job *job, const char *data, size_t size)
{
	for (size_t step; size; data += step, size -= step) {
		const struct iovec *part = &job->range->parts[job->part];

		step = MIN(size, part->iov_len - job->part_used);
		memcpy((char *)part->iov_base + job->part_used, data, step);
		if ((job->part_used += step) == part->iov_len) {
			job->part++;
			job->part_used = 0;
		}
	}
}

static size_t on_data(char *data, size_t one, size_t size, void *context)
{
	struct job *job = context;
	struct exchange *exchange = &job->exchange;
	bool is_first = exchange->now.received == 0;
	size_t wanted = MIN(size * one, job->length - job->received);

	exchange->now = (struct reply_mark){ clock_seconds() - exchange->sent_at, exchange->now.received + size };
	exchange_note_progress(exchange);
	if (exchange->response.status >= 300)
		return exchange->now.received <= DROPPED_LIMIT ? size : 0;
	if (!wanted || (is_first && !brings_the_rest(job)))
		return 0;
	scatter(job, data, wanted);
	job->received += wanted;
	job->range->progress(job->range, job->received);
	return wanted;
}

static void set_receiving(struct job *job, CURL *easy, bool multiplex)
{
	/* The connection of a straggler may be to blame, so its rest takes another. */
	curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)(multiplex && job->restarts));
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION,
			 (long)(multiplex ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
	curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long)(multiplex && !job->restarts));
	curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)MIN(job->length + MIN_RECEIVE_BUFFER, MAX_RECEIVE_BUFFER));
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, job);
	curl_easy_setopt(easy, CURLOPT_PRIVATE, job);
}

static void end_exchange(struct job *job)
{
	curl_easy_cleanup(job->exchange.easy);
	exchange_release(&job->exchange);
}

bool job_begin(struct job *job, struct host *host, struct x509_store_st *trusted, bool multiplex, struct error *err)
{
	const struct http_range *range = job->range;
	const struct http_tls *tls = range->request.tls ? range->request.tls : host->client->tls;
	SCOPED(http_request) hop = { 0 };
	bool identify = redirect_make_hop(host->client, &job->chain, &range->request, &hop);
	bool https = url_is_https(&job->chain.now);
	CURL *easy = memory_checked(curl_easy_init());

	end_exchange(job);
	http_request_header(&hop, "Range", "bytes=%" PRIu64 "-%" PRIu64, range->offset + job->received,
			    range->offset + job->length - 1);
	hop.patience = job->restarts < MAX_RESTARTS ? hop.patience << job->restarts : 0;
	exchange_begin(&job->exchange, host, easy, &hop, &job->chain.now, job->chain.shown);
	job->exchange.response.redirected = job->chain.redirected;
	job->exchange.response.other_origin = !identify;
	set_receiving(job, easy, multiplex && https);
	return !https || tls_configure(tls, easy, trusted, identify, err);
}

enum job_outcome job_judge(struct job *job, struct error *err)
{
	struct exchange *exchange = &job->exchange;
	struct http_response *response = &exchange->response;

	if (job->received == job->length)
		return JOB_DONE;
	if (exchange->head_done && redirect_is_due(&job->range->request, response))
		return redirect_follow(&job->chain, &job->range->request, response, err) ? JOB_AGAIN : JOB_FAILED;
	/* The host's pace makes it wait. */
	if (exchange->head_done && response->status == 429 && job->refusals++ < MAX_REFUSALS)
		return JOB_AGAIN;
	if (exchange->head_done && response->status >= 300)
		http_status_error(response, "", err);
	else if (exchange->head_done && (exchange->result == CURLE_OK || exchange->result == CURLE_WRITE_ERROR))
		error_of_kind(err, ERROR_TRANSIENT,
			      "%s: the server answered %d, but not with the bytes that were asked for", response->shown,
			      response->status);
	else
		exchange_explain(exchange, err);
	return JOB_FAILED;
}

void job_close(struct job *job)
{
	end_exchange(job);
	redirect_chain_release(&job->chain);
	free(job);
}

void job_finish(struct job *job, const struct error *failure)
{
	/* The ranges that it adds inherit the scope. */
	struct cancel_scope *outer = cancel_enter(job->scope);

	job->range->done(job->range, job->exchange.head_done ? &job->exchange.response : NULL, failure);
	cancel_enter(outer);
	job_close(job);
}
