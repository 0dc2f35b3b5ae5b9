/*
 * An FTP download, presented as the reply of a web server that ignores the end of a range. Retries, resumes and the
 * checks for a changed file then serve both protocols.
 */
#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <time.h>

#include "databake/base/text.h"
#include "exchange.h"

static const char *find_value(const struct strings *headers, const char *start)
{
	const char *value = NULL;

	for (size_t i = 0; i < headers->count && !value; i++)
		value = text_after(headers->items[i], start);
	return value;
}

/* The server's replies take the place of headers. */
static size_t on_reply(char *data, size_t one, size_t size, void *context)
{
	struct exchange *exchange = context;

	(void)data;
	exchange->host->answered = true;
	return (exchange->head_size += size * one) > HEAD_LIMIT ? 0 : size;
}

static void set_login(CURL *easy, const char *token)
{
	AUTO_FREE char *pair = memory_zeroed(strlen(token) + 1, 1);

	EVP_DecodeBlock((unsigned char *)pair, (const unsigned char *)token, (int)strlen(token));
	curl_easy_setopt(easy, CURLOPT_USERPWD, pair);
}

void ftp_configure(struct exchange *exchange, const struct http_request *request, const struct url *url)
{
	const char *token = find_value(&request->headers, "Authorization: Basic ");
	const char *range = find_value(&request->headers, "Range: bytes=");
	bool asks_for_tls = exchange->host->wants_auth_tls;
	AUTO_FREE char *address =
		string_format("%s://%s%s", asks_for_tls ? "ftp" : url->scheme, url->authority, url->path);
	CURL *easy = exchange->easy;

	exchange->is_ftp = true;
	exchange->asked_for_tls = asks_for_tls;
	exchange->ftp_start = range ? strtoull(range, NULL, 10) : 0;
	if (token)
		set_login(easy, token);
	curl_easy_setopt(easy, CURLOPT_URL, address);
	/* Many public servers offer TLS with a certificate that nobody trusts, so only a password is worth asking. */
	curl_easy_setopt(easy, CURLOPT_USE_SSL,
			 (long)(asks_for_tls || url_has_tls(url) ? CURLUSESSL_ALL
				: token                          ? CURLUSESSL_TRY
								 : CURLUSESSL_NONE));
	curl_easy_setopt(easy, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)exchange->ftp_start);
	/* An idle login would count against the few that a server allows. */
	curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
	curl_easy_setopt(easy, CURLOPT_FILETIME, 1L);
	curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_reply);
}

void ftp_end_head(struct exchange *exchange)
{
	struct http_response *response = &exchange->response;
	curl_off_t rest = -1, modified = -1;
	uint64_t start = exchange->ftp_start;
	char date[64];
	struct tm parts;

	curl_easy_getinfo(exchange->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &rest);
	curl_easy_getinfo(exchange->easy, CURLINFO_FILETIME_T, &modified);
	if (modified >= 0 && gmtime_r(&(time_t){ modified }, &parts) &&
	    strftime(date, sizeof(date), "Last-Modified: %Y%m%d %H:%M:%S GMT", &parts))
		strings_add(&response->headers, date);
	response->status = start ? 206 : 200;
	response->length = rest < 0 ? SIZE_UNKNOWN : (uint64_t)rest;
	if (start && rest > 0)
		LIST_PUSH(&response->headers, string_format("Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
							    start, start + (uint64_t)rest - 1, start + (uint64_t)rest));
	else if (start)
		LIST_PUSH(&response->headers,
			  string_format("Content-Range: bytes %" PRIu64 "-%" PRId64 "/*", start, INT64_MAX));
	/* The server confirms the end of a file on its other connection, as the last chunk does. */
	if (rest < 0)
		strings_add(&response->headers, "Transfer-Encoding: chunked");
	exchange->head_done = true;
	exchange->alive = exchange->now;
}

bool ftp_explain(const struct exchange *exchange, struct error *err)
{
	bool is_implicit = text_after(exchange->response.url, "ftps:");
	long reply = 0;

	curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &reply);
	/* A server may want AUTH TLS before a login, or in place of TLS from the first byte. */
	if (!exchange->asked_for_tls &&
	    (is_implicit ? exchange->result == CURLE_SSL_CONNECT_ERROR
			 : exchange->result == CURLE_LOGIN_DENIED && !exchange->host->tried_auth_tls)) {
		exchange->host->wants_auth_tls = exchange->host->tried_auth_tls = true;
		error_of_kind(err, ERROR_TRANSIENT, "the server may want AUTH TLS");
	} else if (exchange->result == CURLE_USE_SSL_FAILED && is_implicit) {
		error_set(err, "the server does not offer TLS");
		error_hint(err, "write ftp://, which sends everything in the clear");
	} else if (reply / 100 == 4) {
		error_of_kind(err, ERROR_TRANSIENT, "the server is busy (FTP reply %ld)", reply);
		err->errnum = EAGAIN;
	} else if (exchange->result == CURLE_LOGIN_DENIED || exchange->result == CURLE_USE_SSL_FAILED) {
		exchange->host->wants_auth_tls = is_implicit && exchange->host->wants_auth_tls;
		error_set(err, "the server refused the login");
		error_hint(err, "put a user and password for the host in ~/.netrc");
	} else if (exchange->result == CURLE_REMOTE_FILE_NOT_FOUND || exchange->result == CURLE_REMOTE_ACCESS_DENIED ||
		   exchange->result == CURLE_FTP_COULDNT_RETR_FILE) {
		error_of_kind(err, ERROR_MISSING, "the server has no such file, or will not send it (FTP reply %ld)",
			      reply);
		error_hint(err, "name files, not a directory: several with braces, or in a urls: list");
	} else if (exchange->result == CURLE_FTP_COULDNT_USE_REST || exchange->result == CURLE_BAD_DOWNLOAD_RESUME) {
		error_set(err, "the download broke off, and the server cannot resume it");
	} else {
		return true;
	}
	return error_wrap(err, "%s", exchange->response.shown);
}
