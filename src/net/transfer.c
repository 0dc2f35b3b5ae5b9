/* One exchange with one server. libcurl pushes data; driving it a step at a time lets our callers pull. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"
#include "net.h"

/* Large enough for few system calls, small enough that bytes are still in the cache when they are sent. */
#define SEND_BUFFER (512 * KiB)
#define RECEIVE_BUFFER (64 * KiB)
#define HEAD_LIMIT (256 * KiB)
#define TEXT_LIMIT (64 * KiB)
#define CONNECT_SECONDS 15.0
#define CLEAR_UP_SECONDS 2.0
#define FILL_SECONDS 0.25
#define POLL_MILLISECONDS 100

struct transfer {
	struct http_response response;
	struct http_client *client;
	struct channel *channel; /* NULL once it has gone back to the client */
	struct curl_slist *headers;
	char *authority;
	double stall_seconds;
	char curl_message[CURL_ERROR_SIZE];

	const struct http_request *request; /* NULL once the head has been handed out */
	uint64_t sent;
	bool body_sent, body_failed;
	struct error *body_error;

	size_t head_size;
	bool head_done, done, paused;
	CURLcode result;
	uint64_t events; /* counts whatever shows that the server is alive */

	char *wanted; /* the reader's buffer, while it waits */
	size_t wanted_size, spill_used;
	struct buffer text;
};

/* A line that starts with a space continues the one before (RFC 9112, 5.2). */
static void unfold(struct strings *headers, const char *rest)
{
	char **last = &headers->items[headers->count - 1];
	AUTO_FREE char *start = *last;

	*last = string_format("%s%s%s", start, *rest ? " " : "", rest);
}

static size_t on_header(char *data, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	struct http_response *response = &transfer->response;
	AUTO_FREE char *copy = string_copy_n(data, size * one);
	bool goes_on = size && (*data == ' ' || *data == '\t') && response->headers.count;
	const char *line = text_trim(copy);

	transfer->events++;
	if ((transfer->head_size += size) > HEAD_LIMIT)
		return 0;
	if (transfer->head_done)
		return size;
	if (goes_on) {
		unfold(&response->headers, line);
	} else if (*line && strchr(line, ':') && !text_after(line, "HTTP/")) {
		strings_add(&response->headers, line);
	} else if (!*line) {
		long status = 0;

		curl_easy_getinfo(transfer->channel->easy, CURLINFO_RESPONSE_CODE, &status);
		response->status = (int)status;
		transfer->head_done = status >= 200;
		if (!transfer->head_done)
			strings_release(&response->headers);
	}
	return size;
}

/* Bytes go straight to the reader's buffer. What does not fit is kept, and past a limit the transfer pauses. */
static size_t on_data(char *data, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;
	struct buffer *spill = &transfer->channel->spill;
	size_t direct = MIN(size * one, transfer->wanted_size);

	transfer->events++;
	if (spill->size >= RECEIVE_BUFFER) {
		transfer->paused = true;
		return CURL_WRITEFUNC_PAUSE;
	}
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

	if (transfer->head_size || !transfer->sent || !channel->unread.size ||
	    (transfer->result != CURLE_SEND_ERROR && transfer->result != CURLE_SEND_FAIL_REWIND) ||
	    !(body = response_parse(&transfer->response, channel->unread.data)) || transfer->response.status < 300)
		return;
	buffer_add_string(&channel->spill, body);
	transfer->head_done = true;
	transfer->result = CURLE_OK;
}

static void explain_failure(const struct transfer *transfer, struct error *err)
{
	const char *words = transfer->curl_message[0] ? transfer->curl_message : curl_easy_strerror(transfer->result);
	CURLcode code = transfer->result;
	bool has_bad_proxy = text_after(words, "Unsupported proxy");
	long from_proxy = 0;

	curl_easy_getinfo(transfer->channel->easy, CURLINFO_HTTP_CONNECTCODE, &from_proxy);
	/* What libcurl took for a host may be the start of credentials that hold a raw "/". */
	if (code == CURLE_COULDNT_RESOLVE_PROXY || url_host_is_hidden(transfer->response.shown))
		words = curl_easy_strerror(code);
	if (code == CURLE_SEND_FAIL_REWIND || code == CURLE_GOT_NOTHING)
		words = "the connection was closed without a reply";
	error_of_kind(err, ERROR_TRANSIENT, "%s", words);
	if (transfer->head_size > HEAD_LIMIT) {
		error_set(err, "the headers of the reply take more than %s", text_of_size(HEAD_LIMIT).text);
		error_hint(err, "check the URL, and any proxy before the server");
	} else if (has_bad_proxy) {
		/* libcurl quotes the whole URL, with its password. */
		error_set(err, "the proxy's URL is not valid");
		error_hint(err, "set the proxy variables to http://[USER:PASSWORD@]HOST:PORT; in the password, write "
				"@, / and # as %%40, %%2F and %%23");
	} else if (from_proxy >= 300 && !http_status_is_transient((int)from_proxy)) {
		err->kind = ERROR_FAILED;
		error_hint(err,
			   "the proxy refused: check the credentials in https_proxy, or name the host in no_proxy");
	} else if (code == CURLE_PEER_FAILED_VERIFICATION) {
		err->kind = ERROR_FAILED;
		error_hint(err, "if a private CA signed the server's certificate, name it with --ca-file; "
				"--skip-tls-verify turns the check off");
	} else if (code == CURLE_SSL_CONNECT_ERROR &&
		   (strstr(words, "wrong version number") || strstr(words, "packet length too long"))) {
		error_set(err, "the server does not speak HTTPS");
		err->errnum = EPROTO;
	} else if (strstr(words, "alert") && (strstr(words, "certificate") || strstr(words, "unknown ca"))) {
		error_set(err, "the server wants a client certificate that it trusts (%s)", words);
		err->errnum = EACCES;
	} else if (code == CURLE_SSL_CERTPROBLEM) {
		err->kind = ERROR_FAILED;
		error_hint(err, IDENTITY_HINT);
	} else if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL ||
		   code == CURLE_BAD_FUNCTION_ARGUMENT || code == CURLE_WRITE_ERROR) {
		err->kind = ERROR_FAILED;
	} else if (!transfer->head_done && !client_was_answered(transfer->client, transfer->authority) &&
		   (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
		    code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_OPERATION_TIMEDOUT ||
		    code == CURLE_SSL_CONNECT_ERROR)) {
		err->errnum = EHOSTUNREACH;
		error_hint(err, "check the URL, that the server is running, and any proxy variables");
	}
}

static bool name_url(const struct transfer *transfer, struct error *err)
{
	return error_wrap(err, "%s", transfer->response.shown);
}

/* Lets libcurl do what it can without waiting. True when anything moved. */
static bool step(struct transfer *transfer)
{
	struct channel *channel = transfer->channel;
	curl_off_t sent_before = 0, sent = 0;
	uint64_t events = transfer->events;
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
		transfer->result = CURLE_RECV_ERROR;
	} else if ((message = curl_multi_info_read(channel->multi, &count)) && message->msg == CURLMSG_DONE) {
		transfer->done = true;
		transfer->result = message->data.result;
	}
	curl_easy_getinfo(channel->easy, CURLINFO_SIZE_UPLOAD_T, &sent);
	return transfer->done || transfer->events != events || sent != sent_before;
}

/* Waits until something moves. Time spent in the caller's own code never counts as a stall. */
static bool advance(struct transfer *transfer, struct error *err)
{
	const struct http_request *request = transfer->request;
	bool clearing_up = request && request->despite_cancel, awaits_reply = request && transfer->body_sent;
	double stall = transfer->stall_seconds, began = clock_seconds(), ask_at = stall / 4;
	double limit = awaits_reply ? stall * MAX(request->reply_stalls, 1) : stall;

	if (clearing_up)
		limit = CLEAR_UP_SECONDS;
	while (clearing_up || cancel_check(err)) {
		double silent;

		if (step(transfer))
			return true;
		silent = clock_seconds() - began;
		if (awaits_reply && request->stop_waiting && silent > ask_at) {
			ask_at = silent + stall / 4;
			if (request->stop_waiting(request->context))
				limit = 0;
		}
		if (silent > limit) {
			error_of_kind(err, ERROR_TRANSIENT, "the server was silent for %.0f s", silent);
			err->errnum = ETIMEDOUT;
			return name_url(transfer, err);
		}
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
		error_set(err, "the body has been dropped");
		name_url(transfer, err);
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
	if (size > 0 || (moving && transfer->result == CURLE_OK))
		return (ssize_t)size;
	if (moving) {
		explain_failure(transfer, err);
		name_url(transfer, err);
	}
	return -1;
}

static void return_channel(struct transfer *transfer)
{
	struct channel *channel = transfer->channel;

	if (!channel)
		return;
	transfer->request = NULL;
	/* A connection is kept only when its response was read to the end, which may have arrived already. */
	for (int i = 0; i < 3 && transfer->head_done && !transfer->done; i++) {
		buffer_truncate(&channel->spill, 0);
		if (!step(transfer))
			break;
	}
	curl_multi_remove_handle(channel->multi, channel->easy);
	channel_return(transfer->client, TAKE(transfer->channel));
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

static void close_response(struct reader *self)
{
	struct transfer *transfer = (struct transfer *)self;

	return_channel(transfer);
	curl_slist_free_all(transfer->headers);
	strings_release(&transfer->response.headers);
	buffer_release(&transfer->text);
	strings_release(&transfer->response.secrets);
	free(transfer->response.url);
	free(transfer->response.shown);
	free(transfer->authority);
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

static void set_headers(struct transfer *transfer, CURL *easy)
{
	const struct strings *headers = &transfer->request->headers;

	/* Waiting for "100 Continue" costs a round trip, or a second where the server never sends it. */
	transfer->headers = curl_slist_append(NULL, "Expect:");
	for (size_t i = 0; i < headers->count; i++)
		transfer->headers = curl_slist_append(transfer->headers, headers->items[i]);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
	/* A server may obey this without saying so, and libcurl would send the next request into the closing socket. */
	curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)strings_contain(headers, "Connection: close"));
	curl_easy_setopt(easy, CURLOPT_USERAGENT, "databake/" DATABAKE_VERSION);
}

/* The value of the first of the NULL-terminated `names` that is set, or "". */
static const char *first_variable(const struct environment *environment, const char *const *names)
{
	for (; *names; names++)
		if (environment_get(environment, *names))
			return environment_get(environment, *names);
	return "";
}

/* Both options are always set, or libcurl would read the process's environment. */
static void set_proxy(const struct transfer *transfer, CURL *easy, bool https)
{
	const struct environment *environment = transfer->client->options.environment;
	const char *names[] = { https ? "https_proxy" : "http_proxy", https ? "HTTPS_PROXY" : "HTTP_PROXY", "all_proxy",
				"ALL_PROXY", NULL };

	/* An empty http_proxy hides HTTP_PROXY. */
	if (!https && environment_get_exact(environment, names[0]))
		names[1] = names[0];
	curl_easy_setopt(easy, CURLOPT_PROXY, transfer->request->no_proxy ? "" : first_variable(environment, names));
	curl_easy_setopt(easy, CURLOPT_NOPROXY,
			 first_variable(environment, (const char *[]){ "no_proxy", "NO_PROXY", NULL }));
}

static void set_connection(struct transfer *transfer, CURL *easy)
{
	curl_easy_setopt(easy, CURLOPT_URL, transfer->response.url);
	curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
	/* Separate connections move more than streams that share one, and a paused HTTP/2 stream buffers megabytes. */
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)(CONNECT_SECONDS * 1000));
	/* Keeps a silent connection in the tables of NAT gateways. */
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Ctrl-C must not wait for a name lookup. */
	curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, on_close);
	curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, transfer->channel);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->curl_message);
	curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

/* A refusal may come while the body is still going out. A success counts only once it has all gone. */
static bool await_head(struct transfer *transfer, struct error *err)
{
	struct http_response *response = &transfer->response;
	const char *length;

	while (!transfer->done && !(transfer->head_done && (transfer->body_sent || response->status >= 300)))
		if (!advance(transfer, err))
			return false;
	if (transfer->body_failed)
		return false;
	recover_refusal(transfer);
	if (!transfer->head_done) {
		if (transfer->result == CURLE_OK)
			transfer->result = CURLE_GOT_NOTHING;
		explain_failure(transfer, err);
		return name_url(transfer, err);
	}
	client_note_answer(transfer->client, transfer->authority);
	if (!transfer->body_sent && response->status < 300) {
		error_of_kind(err, ERROR_TRANSIENT, "the server answered before it had all the data");
		return name_url(transfer, err);
	}
	length = http_header(response, "Content-Length");
	if (!length || http_header(response, "Transfer-Encoding") || !text_to_u64(length, &response->length))
		response->length = SIZE_UNKNOWN;
	transfer->request = NULL;
	return true;
}

struct http_response *transfer_start(struct http_client *client, const struct http_request *request,
				     const struct url *url, const char *shown, bool identify, struct error *err)
{
	struct http_tls *tls = request->tls ? request->tls : client->tls;
	bool https = strcmp(url->scheme, "https") == 0;
	double stall_seconds = request->stall_seconds > 0 ? request->stall_seconds : client->stall_seconds;
	struct x509_store_st *trusted = NULL;
	struct channel *channel;
	AUTO(http_response) *response = NULL;
	struct transfer *transfer;

	if (!client_start(client, err) ||
	    (https && !client->options.skip_tls_verify && !(trusted = tls_trusted(tls, err))) ||
	    !(channel = channel_take(tls, trusted, url->authority, stall_seconds, err)))
		return NULL;
	transfer = NEW(struct transfer);
	response = &transfer->response;
	response->body = (struct reader){ .read = read_response, .close = close_response };
	response->url = url_format(url);
	response->shown = string_copy(shown);
	transfer->authority = string_copy(url->authority);
	transfer->stall_seconds = stall_seconds;
	transfer->client = client;
	transfer->channel = channel;
	transfer->request = request;
	transfer->body_error = err;

	set_connection(transfer, channel->easy);
	set_proxy(transfer, channel->easy, https);
	set_method(transfer, channel->easy);
	set_headers(transfer, channel->easy);
	if (https && !tls_configure(channel, identify, err))
		return NULL;
	curl_multi_add_handle(channel->multi, channel->easy);
	return await_head(transfer, err) ? TAKE(response) : NULL;
}
