/* One exchange with one server. libcurl pushes data; driving it a step at a time lets our callers pull. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "exchange.h"

/* Large enough for few system calls, small enough that bytes are still in the cache when they are sent. */
#define SEND_BUFFER (512 * KiB)
#define RECEIVE_BUFFER (64 * KiB)
#define TEXT_LIMIT (64 * KiB)
#define CLEAR_UP_SECONDS 2.0
#define FILL_SECONDS 0.25
#define POLL_MILLISECONDS 100

struct transfer {
	struct exchange exchange;
	struct channel *channel; /* NULL once it has gone back to the client */
	struct admission admission;

	const struct http_request *request; /* NULL once the head has been handed out */
	uint64_t sent;
	bool body_sent, body_failed;
	struct error *body_error;

	bool done, paused;
	uint64_t events; /* counts whatever shows that the server is alive */

	char *wanted; /* the reader's buffer, while it waits */
	size_t wanted_size, spill_used;
	struct buffer text;
};

/* Bytes go straight to the reader's buffer. What does not fit is kept, and past a limit the transfer pauses. */
static size_t on_data(char *data, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	struct buffer *spill = &transfer->channel->spill;
	size_t direct = MIN(size * one, transfer->wanted_size);

	transfer->events++;
	if (transfer->exchange.is_ftp && !transfer->exchange.head_done)
		ftp_end_head(&transfer->exchange);
	if (spill->size >= RECEIVE_BUFFER) {
		transfer->paused = true;
		return CURL_WRITEFUNC_PAUSE;
	}
	transfer->exchange.now.received += size;
	if (direct) {
		memcpy(transfer->wanted, data, direct);
		transfer->wanted += direct;
		transfer->wanted_size -= direct;
	}
	if (direct < size)
		buffer_add(spill, data + direct, size - direct);
	return size;
}

/* Fills the buffer, unless the source is so slow that the server would think us gone. */
static ssize_t read_body(struct transfer *transfer, char *data, size_t size)
{
	const struct http_request *request = transfer->request;
	struct error *err = transfer->body_error;
	double until = clock_seconds() + FILL_SECONDS;
	size_t filled = 0;
	ssize_t got = 1;
	char extra;

	while (filled < size && got > 0 && (filled == 0 || clock_seconds() < until)) {
		if ((got = reader_read(request->body_reader, data + filled, size - filled, err)) < 0)
			return -1;
		filled += (size_t)got;
	}
	/* A reader makes its last checks at its end, and a body that fails them must not arrive whole. */
	if (got > 0 && transfer->sent + filled == request->body_size) {
		if ((got = reader_read(request->body_reader, &extra, 1, err)) > 0)
			error_set(err, "the data to send is longer than announced");
		if (got != 0)
			return -1;
	}
	if (got == 0 && request->body_size != SIZE_UNKNOWN && transfer->sent + filled < request->body_size) {
		error_set(err, "the data to send is shorter than announced");
		return -1;
	}
	transfer->body_sent = got == 0;
	return (ssize_t)filled;
}

static size_t on_send(char *data, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	const struct http_request *request = transfer->request;
	ssize_t got;

	transfer->events++;
	/* From here on, only this request's own connection can close. */
	buffer_truncate(&transfer->channel->unread, 0);
	if (transfer->body_sent)
		return 0;
	if (!request)
		return CURL_READFUNC_ABORT;
	size = MIN(size * one, request->body_size - transfer->sent);
	if (request->body_reader) {
		got = read_body(transfer, data, size);
	} else {
		memcpy(data, (const char *)request->body + transfer->sent, size);
		got = (ssize_t)size;
		transfer->body_sent = transfer->sent + size == request->body_size;
	}
	transfer->body_failed = got < 0;
	if (got < 0)
		return CURL_READFUNC_ABORT;
	transfer->sent += (uint64_t)got;
	return (size_t)got;
}

/* libcurl starts again by itself when a kept connection turns out to be dead. */
static int on_rewind(void *context, curl_off_t offset, int origin)
{
	struct transfer *transfer = context;

	if (!transfer->request || offset != 0 || origin != SEEK_SET || transfer->request->body_reader)
		return CURL_SEEKFUNC_CANTSEEK;
	transfer->sent = 0;
	transfer->body_sent = transfer->request->body_size == 0;
	return CURL_SEEKFUNC_OK;
}

static int on_close(void *context, curl_socket_t socket)
{
	struct buffer *unread = &((struct channel *)context)->unread;
	char last[4096];
	ssize_t got = recv(socket, last, sizeof(last), MSG_DONTWAIT);

	if (got > 0) {
		buffer_truncate(unread, 0);
		buffer_add(unread, last, (size_t)got);
	}
	return close(socket);
}

/* A server may refuse a body and hang up at once. libcurl then reports only that sending failed, not the refusal. */
static void recover_refusal(struct transfer *transfer)
{
	struct channel *channel = transfer->channel;
	const char *body;

	if (transfer->exchange.head_size || !transfer->sent || !channel->unread.size ||
	    (transfer->exchange.result != CURLE_SEND_ERROR && transfer->exchange.result != CURLE_SEND_FAIL_REWIND) ||
	    !(body = response_parse(&transfer->exchange.response, channel->unread.data)) ||
	    transfer->exchange.response.status < 300)
		return;
	buffer_add_string(&channel->spill, body);
	transfer->exchange.head_done = true;
	transfer->exchange.result = CURLE_OK;
	host_note_reply(transfer->exchange.host, &transfer->exchange.response, transfer->exchange.sent_at);
}

/* Lets libcurl do what it can without waiting. True when anything moved. */
static bool step(struct transfer *transfer)
{
	struct channel *channel = transfer->channel;
	curl_off_t sent_before = 0, sent = 0;
	uint64_t events = transfer->events + transfer->exchange.head_size;
	CURLcode resumed = CURLE_OK;
	const CURLMsg *message;
	int count;

	if (transfer->paused) {
		transfer->paused = false;
		resumed = curl_easy_pause(channel->easy, CURLPAUSE_CONT);
	}
	curl_easy_getinfo(channel->easy, CURLINFO_SIZE_UPLOAD_T, &sent_before);
	if (resumed != CURLE_OK || curl_multi_perform(channel->multi, &count) != CURLM_OK) {
		transfer->done = true;
		transfer->exchange.result = CURLE_RECV_ERROR;
	} else if ((message = curl_multi_info_read(channel->multi, &count)) && message->msg == CURLMSG_DONE) {
		transfer->done = true;
		transfer->exchange.result = message->data.result;
	}
	curl_easy_getinfo(channel->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
	return transfer->done || transfer->events + transfer->exchange.head_size != events || sent != sent_before;
}

/* Waits until something moves. Time spent in the caller's own code never counts as a stall. */
static bool advance(struct transfer *transfer, struct error *err)
{
	const struct http_request *request = transfer->request;
	struct exchange *exchange = &transfer->exchange;
	bool clearing_up = request && request->despite_cancel, awaits_reply = request && transfer->body_sent;
	double stall = exchange->stall_seconds, began = clock_seconds(), waited = exchange->now.waited;
	double ask_at = stall / 4;
	double limit = awaits_reply ? stall * MAX(request->reply_stalls, 1) : stall;

	if (clearing_up)
		limit = CLEAR_UP_SECONDS;
	while (clearing_up || cancel_check(err)) {
		bool moved = step(transfer);
		double silent = clock_seconds() - began;

		exchange->now.waited = waited + silent;
		exchange->host->etiquette.driven_at = began + silent;
		if (moved) {
			exchange_note_progress(exchange);
			return true;
		}
		if (awaits_reply && request->stop_waiting && silent > ask_at) {
			ask_at = silent + stall / 4;
			if (request->stop_waiting(request->context))
				limit = 0;
		}
		if (!exchange_check_speed(exchange, limit, err))
			return false;
		curl_multi_poll(transfer->channel->multi, NULL, 0, POLL_MILLISECONDS, NULL);
	}
	return false;
}

static ssize_t read_response(struct reader *self, void *data, size_t size, struct error *err)
{
	struct transfer *transfer = (struct transfer *)self;
	struct buffer *spill;
	bool moving = true;

	if (!transfer->channel) {
		error_set(err, "%s: the body has been dropped", transfer->exchange.response.shown);
		return -1;
	}
	spill = &transfer->channel->spill;
	if (transfer->spill_used < spill->size) {
		size = MIN(size, spill->size - transfer->spill_used);
		memcpy(data, spill->data + transfer->spill_used, size);
		transfer->spill_used += size;
		return (ssize_t)size;
	}
	buffer_truncate(spill, 0);
	transfer->spill_used = 0;
	transfer->wanted = data;
	transfer->wanted_size = size;
	while (moving && !transfer->done && transfer->wanted_size == size)
		moving = advance(transfer, err);
	size -= transfer->wanted_size;
	transfer->wanted_size = 0;
	if (size > 0 || (moving && transfer->exchange.result == CURLE_OK))
		return (ssize_t)size;
	if (moving)
		exchange_explain(&transfer->exchange, err);
	return -1;
}

static void return_channel(struct transfer *transfer)
{
	struct channel *channel = transfer->channel;

	if (!channel)
		return;
	transfer->request = NULL;
	/* A connection is kept only when its response was read to the end, which may have arrived already. */
	for (int i = 0; i < 3 && transfer->exchange.head_done && !transfer->done; i++) {
		buffer_truncate(&channel->spill, 0);
		if (!step(transfer))
			break;
	}
	curl_multi_remove_handle(channel->multi, channel->easy);
	exchange_report_speed(&transfer->exchange);
	if (transfer->admission.number) {
		etiquette_put_jar_back(channel->easy);
		etiquette_leave(transfer->exchange.host);
	}
	channel_return(transfer->exchange.host, TAKE(transfer->channel));
}

const char *http_text(struct http_response *response)
{
	struct transfer *transfer = (struct transfer *)response;
	double until = clock_seconds() + CLEAR_UP_SECONDS;
	struct error ignored;
	char piece[4096];
	ssize_t got;

	while (transfer->text.size < TEXT_LIMIT && clock_seconds() < until &&
	       (got = read_response(&response->body, piece, sizeof(piece), &ignored)) > 0)
		buffer_add(&transfer->text, piece, (size_t)got);
	/* The caller may go on to wait for a token, whose request needs a channel. */
	return_channel(transfer);
	return buffer_text(&transfer->text);
}

void http_drop_body(struct http_response *response)
{
	return_channel((struct transfer *)response);
}

static void close_response(struct reader *self)
{
	struct transfer *transfer = (struct transfer *)self;

	return_channel(transfer);
	exchange_release(&transfer->exchange);
	buffer_release(&transfer->text);
	free(transfer);
}

void http_response_close(struct http_response *response)
{
	if (response)
		close_response(&response->body);
}

static void set_method(struct transfer *transfer, CURL *easy)
{
	const struct http_request *request = transfer->request;
	const char *method = request->method ? request->method : "GET";

	transfer->body_sent = request->body_size == 0;
	if (strcmp(method, "HEAD") == 0) {
		curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
		return;
	}
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
	if (request->body_size == 0 && (strcmp(method, "GET") == 0 || strcmp(method, "DELETE") == 0))
		return;
	curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
	curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE,
			 request->body_size == SIZE_UNKNOWN ? (curl_off_t)-1 : (curl_off_t)request->body_size);
	curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)MIN(request->body_size, SEND_BUFFER));
	curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
	curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind);
	curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
}

static void set_receiving(struct transfer *transfer, CURL *easy)
{
	/* Separate connections move more than streams that share one, and a paused HTTP/2 stream buffers megabytes. */
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, on_close);
	curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, transfer->channel);
	curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

/* A refusal may come while the body is still going out. A success counts only once it has all gone. */
static bool await_head(struct transfer *transfer, struct error *err)
{
	const struct http_response *response = &transfer->exchange.response;

	while (!transfer->done && !(transfer->exchange.head_done && (transfer->body_sent || response->status >= 300)))
		if (!advance(transfer, err))
			return false;
	if (transfer->body_failed)
		return false;
	recover_refusal(transfer);
	if (transfer->exchange.is_ftp && !transfer->exchange.head_done && transfer->exchange.result == CURLE_OK)
		ftp_end_head(&transfer->exchange);
	if (!transfer->exchange.head_done)
		return exchange_explain(&transfer->exchange, err);
	if (!transfer->body_sent && response->status < 300)
		return error_of_kind(err, ERROR_TRANSIENT, "%s: the server answered before it had all the data",
				     response->shown);
	transfer->request = NULL;
	return true;
}

struct http_response *transfer_start(struct http_client *client, const struct http_request *request,
				     const struct url *url, const char *shown, bool identify, struct error *err)
{
	struct http_tls *tls = request->tls ? request->tls : client->tls;
	AUTO(host) *host = host_hold(client, url->authority);
	struct x509_store_st *trusted = NULL;
	bool may_use_tls = url_is_https(url) || url_is_ftp(url);
	struct admission admission = { 0 };
	struct channel *channel;
	AUTO(http_response) *response = NULL;
	struct transfer *transfer;

	if (!client_start(client, err) || (request->web_requests && !etiquette_enter(host, request, &admission, err)))
		return NULL;
	if (!host_await_turn(host, request, err) ||
	    (may_use_tls && !tls->skip_verify && !(trusted = tls_trusted(tls, err))) ||
	    !(channel = channel_take(tls, trusted, host, request_stall_seconds(client, request), err))) {
		if (admission.number)
			etiquette_leave(host);
		return NULL;
	}
	transfer = NEW(struct transfer);
	response = &transfer->exchange.response;
	response->body = (struct reader){ .read = read_response, .close = close_response };
	transfer->channel = channel;
	transfer->admission = admission;
	transfer->request = request;
	transfer->body_error = err;

	exchange_begin(&transfer->exchange, TAKE(host), channel->easy, request, url, shown);
	set_receiving(transfer, channel->easy);
	if (url_is_ftp(url)) {
		ftp_configure(&transfer->exchange, request, url);
		transfer->body_sent = true;
	} else {
		set_method(transfer, channel->easy);
	}
	if (admission.number)
		etiquette_use_jar(transfer->exchange.host, channel->easy);
	if (may_use_tls && !tls_configure(tls, channel->easy, channel->trusted, identify, err))
		return NULL;
	curl_multi_add_handle(channel->multi, channel->easy);
	bool has_head = await_head(transfer, err);

	if (admission.number && (has_head || err->errnum == EAGAIN))
		response->was_crowded =
			etiquette_note_reply(transfer->exchange.host, &admission, has_head ? response->status : 503);
	if (admission.number && response->status >= 400)
		etiquette_list_cookies(channel->easy, &response->secrets);
	return has_head ? TAKE(response) : NULL;
}
