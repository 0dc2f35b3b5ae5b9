#include "exchange.h"

#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/text.h"

#define CONNECT_SECONDS 15.0

/* A line that starts with a space continues the one before (RFC 9112, 5.2). */
static void unfold(struct strings *headers, const char *rest)
{
	char **last = &headers->items[headers->count - 1];
	AUTO_FREE char *start = *last;

	*last = string_format("%s%s%s", start, *rest ? " " : "", rest);
}

static void end_head(struct exchange *exchange)
{
	struct http_response *response = &exchange->response;
	const char *length = http_header(response, "Content-Length");

	if (!length || http_header(response, "Transfer-Encoding") || !text_to_u64(length, &response->length))
		response->length = SIZE_UNKNOWN;
	exchange->head_done = true;
	exchange->alive = exchange->now;
	host_note_reply(exchange->host, response, exchange->sent_at);
}

static size_t on_header(char *data, size_t one, size_t size, void *context)
{
	struct exchange *exchange = context;
	struct http_response *response = &exchange->response;
	AUTO_FREE char *copy = string_copy_n(data, size * one);
	bool goes_on = size && (*data == ' ' || *data == '\t') && response->headers.count;
	const char *line = text_trim(copy);

	if ((exchange->head_size += size) > HEAD_LIMIT)
		return 0;
	if (exchange->head_done)
		return size;
	if (goes_on) {
		unfold(&response->headers, line);
	} else if (*line && strchr(line, ':') && !text_after(line, "HTTP/")) {
		strings_add(&response->headers, line);
	} else if (!*line) {
		long status = 0;

		curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &status);
		response->status = (int)status;
		if (status >= 200)
			end_head(exchange);
		else
			strings_release(&response->headers);
	}
	return size;
}

bool exchange_explain(const struct exchange *exchange, struct error *err)
{
	CURLcode code = exchange->result == CURLE_OK ? CURLE_GOT_NOTHING : exchange->result;
	const char *words = exchange->curl_message[0] ? exchange->curl_message : curl_easy_strerror(code);
	bool has_bad_proxy = text_after(words, "Unsupported proxy");
	long from_proxy = 0;

	if (exchange->is_ftp && !ftp_explain(exchange, err))
		return false;
	curl_easy_getinfo(exchange->easy, CURLINFO_HTTP_CONNECTCODE, &from_proxy);
	/* What libcurl took for a host may be the start of credentials that hold a raw "/". */
	if (code == CURLE_COULDNT_RESOLVE_PROXY || url_host_is_hidden(exchange->response.shown))
		words = curl_easy_strerror(code);
	if (code == CURLE_SEND_FAIL_REWIND || code == CURLE_GOT_NOTHING)
		words = "the connection was closed without a reply";
	error_of_kind(err, ERROR_TRANSIENT, "%s", words);
	if (exchange->head_size > HEAD_LIMIT) {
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
	} else if (!exchange->head_done && !exchange->host->answered &&
		   (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
		    code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_OPERATION_TIMEDOUT ||
		    code == CURLE_SSL_CONNECT_ERROR)) {
		err->errnum = EHOSTUNREACH;
		error_hint(err, "check the URL, that the server is running, and any proxy variables");
	}
	return error_wrap(err, "%s", exchange->response.shown);
}

static void set_headers(struct exchange *exchange, CURL *easy, const struct strings *headers)
{
	/* Waiting for "100 Continue" costs a round trip, or a second where the server never sends it. */
	exchange->headers = curl_slist_append(NULL, "Expect:");
	for (size_t i = 0; i < headers->count; i++)
		exchange->headers = curl_slist_append(exchange->headers, headers->items[i]);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, exchange->headers);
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
static void set_proxy(const struct exchange *exchange, CURL *easy, const struct url *url, bool no_proxy)
{
	const struct environment *environment = exchange->host->client->options.environment;
	bool https = url_is_https(url);
	const char *names[] = { https ? "https_proxy" : "http_proxy", https ? "HTTPS_PROXY" : "HTTP_PROXY", "all_proxy",
				"ALL_PROXY", NULL };

	if (url_is_ftp(url))
		names[0] = "ftp_proxy", names[1] = "FTP_PROXY";
	/* An empty http_proxy hides HTTP_PROXY. */
	if (!https && environment_get_exact(environment, names[0]))
		names[1] = names[0];
	curl_easy_setopt(easy, CURLOPT_PROXY, no_proxy ? "" : first_variable(environment, names));
	curl_easy_setopt(easy, CURLOPT_NOPROXY,
			 first_variable(environment, (const char *[]){ "no_proxy", "NO_PROXY", NULL }));
}

static void set_connection(struct exchange *exchange, CURL *easy)
{
	curl_easy_setopt(easy, CURLOPT_URL, exchange->response.url);
	curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)(CONNECT_SECONDS * 1000));
	/* Keeps a silent connection in the tables of NAT gateways. */
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Ctrl-C must not wait for a name lookup. */
	curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->curl_message);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
}

void exchange_begin(struct exchange *exchange, struct host *host, CURL *easy, const struct http_request *request,
		    const struct url *url, const char *shown)
{
	exchange->host = host;
	exchange->easy = easy;
	exchange->response.url = url_format(url);
	exchange->response.shown = string_copy(shown);
	exchange->response.length = SIZE_UNKNOWN;
	exchange->sent_at = clock_seconds();
	exchange->stall_seconds = request_stall_seconds(host->client, request);
	exchange->until = request->until;
	exchange->min_progress = request->body_size ? 0 : request->min_progress;
	exchange->patience = request->patience;
	set_connection(exchange, easy);
	set_proxy(exchange, easy, url, request->no_proxy);
	set_headers(exchange, easy, &request->headers);
}

void exchange_release(struct exchange *exchange)
{
	host_release(exchange->host);
	curl_slist_free_all(exchange->headers);
	strings_release(&exchange->response.headers);
	strings_release(&exchange->response.secrets);
	free(exchange->response.url);
	free(exchange->response.shown);
	*exchange = (struct exchange){ 0 };
}
