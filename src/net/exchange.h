/*
 * An exchange is one request to one URL, and the head of its reply, on a libcurl handle. transfer.c drives one for a
 * caller who waits, and queue.c many in the background. Each receives the body in its own way.
 */
#pragma once

#include "net.h"

#define HEAD_LIMIT (256 * KiB)

/* A moment in a reply: the seconds that it had been waited for, and the bytes that had come. */
struct reply_mark {
	double waited;
	uint64_t received;
};

/* Starts zeroed. */
struct exchange {
	struct http_response response;
	struct host *host;
	CURL *easy; /* borrowed */
	struct curl_slist *headers;
	char curl_message[CURL_ERROR_SIZE];
	CURLcode result;
	double sent_at;
	size_t head_size;
	bool head_done;
	bool is_ftp, asked_for_tls;
	uint64_t ftp_start;

	double stall_seconds, until;
	size_t min_progress;
	unsigned patience;
	struct reply_mark now;     /* Whoever drives the exchange keeps this up. */
	struct reply_mark alive;   /* when `min_progress` was last made */
	struct reply_mark stepped; /* when the last step of the body was complete */
	double slowest_step;
	bool is_straggler;
};

/* Takes the reference to `host`, and sets up `easy` but for the method and the bodies. `request->url` is ignored. */
void exchange_begin(struct exchange *exchange, struct host *host, CURL *easy, const struct http_request *request,
		    const struct url *url, const char *shown);
void exchange_release(struct exchange *exchange);
/* Says why libcurl gave `result`, or why it ended without a head. */
bool exchange_explain(const struct exchange *exchange, struct error *err);

/* After exchange_begin(), for an ftp:// or ftps:// URL. */
void ftp_configure(struct exchange *exchange, const struct http_request *request, const struct url *url);
/* Makes up the head, when the first byte or the end of the file has come. */
void ftp_end_head(struct exchange *exchange);
/* As exchange_explain(), but true if the failure is not particular to FTP. */
bool ftp_explain(const struct exchange *exchange, struct error *err);

/* Call it when `now` has moved on. */
void exchange_note_progress(struct exchange *exchange);
/* False, with ERROR_TRANSIENT and ETIMEDOUT, after `limit` seconds of silence, or when the reply is a straggler. */
bool exchange_check_speed(struct exchange *exchange, double limit, struct error *err);
/* Tells the host how fast the reply was. */
void exchange_report_speed(struct exchange *exchange);
