/*
 * This is the HTTP client of every source and store. http_send() makes one attempt, http_fetch() and http_call() retry,
 * and http_download() also resumes. A client keeps no tokens, so any threads and stores may share it. A
 * request, response or download has one thread at a time. Messages show URLs through url_redact(). Every wait ends on
 * cancellation. After a 429, all of a client's requests to that host slow down.
 */
#pragma once

#include <sys/uio.h>
#include <time.h>

#include "databake/base/environment.h"
#include "databake/base/report.h"
#include "databake/io/reader.h"

/* Credentials that were copied from a web page often come with this. */
#define NO_BREAK_SPACE "\xC2\xA0"

/* Copied by http_client_open(); the report outlives the client. */
struct http_options {
	const char *ca_file; /* trusted as well as the system's CAs, SSL_CERT_FILE and CURL_CA_BUNDLE */
	bool skip_tls_verify;
	struct report *report;
	const struct environment *environment; /* for the proxy, CA, netrc and timeout variables */
	/* The client serves one job, such as a build, so the retry timeout grows with the work that is at stake. */
	bool single_job;
	/*
	 * Of open connections; 0: several thousand. A third as many requests run at once, at most a quarter of them to
	 * one host, and further ones wait. Queues may run as many again.
	 */
	unsigned max_connections;
};

/* Keeps connections for reuse. Cheap: nothing is set up before the first request. */
struct http_client *http_client_open(const struct http_options *options, struct error *err);
/* After all its responses and downloads are closed. */
void http_client_close(struct http_client *client);
DEFINE_AUTO(http_client, http_client_close)
/* How long a server may be silent, for other protocols to follow. */
double http_client_stall_seconds(const struct http_client *client);
/* How long the user wants failures to be retried; 0 when they have not said. */
double http_client_retry_seconds(const struct http_client *client);

/*
 * More CAs to trust, and a client certificate, for some requests, which share their connections with no others. The
 * files are read again when they change. `certificate` and `key` may be NULL. Close it before the client.
 */
struct http_tls *http_tls_open(struct http_client *client, const struct strings *ca_files, const char *certificate,
			       const char *key);
/* Accepts any server's certificate. Call it before the first request. */
void http_tls_skip_verify(struct http_tls *tls);
void http_tls_close(struct http_tls *tls);

/* Starts zeroed. Owns its url and headers and borrows the rest. */
struct http_request {
	const char *method; /* NULL: GET */
	char *url;          /* sent as written, "./" included; a user and password in it become Basic credentials */
	const char
		*shortcut; /* may be NULL: where `url` redirected before. It is asked as if that had happened again */
	/* "Name: value". Only Accept, Range and their like follow a redirect to another scheme, host or port. */
	struct strings headers;

	const void *body;           /* body_size bytes, or ... */
	struct reader *body_reader; /* ... read once, up to its end, straight into the send buffer */
	uint64_t body_size;         /* for a reader, SIZE_UNKNOWN sends it chunked */

	bool netrc;            /* $NETRC or ~/.netrc gives the credentials, or the password, that the request lacks */
	bool no_netrc_default; /* its `default` entry does not count */
	bool no_redirects;     /* hand a 3xx back */
	bool no_proxy;
	bool secret_path; /* messages show only the scheme and host of `url` */
	struct http_tls *tls;
	/*
	 * Unless it is 0, this asks for a file on a web server, which may also speak FTP. The cookies that a host sets
	 * go back to it with such requests. At most this many are in flight to a host, and fewer if it refuses some.
	 */
	unsigned web_requests;
	bool jumps_queue; /* It does not wait for one of those to end. */

	double stall_seconds;  /* of silence, connecting included, that end the attempt; 0: the usual minute */
	unsigned reply_stalls; /* the reply may take this many stall timeouts after the last byte was sent; 0: one */
	size_t min_progress;   /* A reply that brings fewer bytes in a stall timeout counts as silent. */
	/* Unless it is 0, a reply that is far slower than the host's others ends early. 2 waits twice as long as 1. */
	unsigned patience;
	double until; /* As in struct http_plan. It bounds the wait for a host that refuses with 429. */
	/* May be NULL. Asked now and then while that wait lasts; true ends it with ERROR_TRANSIENT. */
	bool (*stop_waiting)(void *context);
	void *context;
	bool despite_cancel; /* for clearing up: runs after a cancel too, but for two seconds at most */
};
/* Replaces any header of that name. Control characters are refused when the request is sent. */
void http_request_header(struct http_request *request, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
bool http_request_has_header(const struct http_request *request, const char *name);
/* Whether a "Name: value" line may be sent. The value may be a secret, so the error shows only the name. */
bool http_check_header(const char *header, struct error *err);
/* The base64 of USER:PASSWORD. The caller frees it. */
char *http_basic_token(const char *user, const char *password);
void http_request_basic(struct http_request *request, const char *user, const char *password);
void http_request_copy(struct http_request *copy, const struct http_request *request);
void http_request_release(struct http_request *request);

/* Read-only. Owns its texts. */
struct http_response {
	struct reader body; /* as sent, never decoded; a cut is ERROR_TRANSIENT; closing it closes the response */
	int status;
	char *url;   /* that answered, after redirects; may hold secrets */
	char *shown; /* for messages: the URL that was asked, and the host of any redirect */
	bool redirected;
	bool was_crowded;       /* a refusal that other requests in flight may have caused */
	bool other_origin;      /* a redirect led away from the origin that was asked */
	uint64_t length;        /* Content-Length, or SIZE_UNKNOWN */
	struct strings headers; /* "Name: value" */
	struct strings secrets; /* of a refusal: what was sent that its words must not repeat */
};
/* The first value, or NULL. */
const char *http_header(const struct http_response *response, const char *name);
/* Every value, joined by ", ". The caller frees it; NULL when there is none. */
char *http_header_list(const struct http_response *response, const char *name);
/* The value as an HTTP date; -1 when it is absent or none. */
time_t http_header_time(const struct http_response *response, const char *name);
/* Whether two ETags or dates are the same. Servers add and drop quotes and the mark of a weak tag as they please. */
bool http_same_validator(const char *a, const char *b);
/* The size of the whole resource: from Content-Range for a 206 or 416, else `length`. May be SIZE_UNKNOWN. */
uint64_t http_total_size(const struct http_response *response);
/*
 * Up to 64 KiB of the unread body, for finding out why a request was refused. Owned by the response; never NULL. The
 * rest of the body is dropped, and the connection goes back to the client.
 */
const char *http_text(struct http_response *response);
/* Gives the connection back, and leaves the head. */
void http_drop_body(struct http_response *response);
/*
 * Sets "URL: 404 Not Found: " and `words` or, when those are NULL, the start of the body unless it is markup. The kind
 * is ERROR_MISSING for 404 and 410, ERROR_TRANSIENT for 408, 425, 429 and most 5xx, else ERROR_FAILED. Returns false.
 */
bool http_status_error(struct http_response *response, const char *words, struct error *err);
bool http_status_is_transient(int status);
void http_response_close(struct http_response *response);
DEFINE_AUTO(http_response, http_response_close)

/* One attempt, with redirects. Returns once the head has come, whatever its status. A reader's error is passed on. */
struct http_response *http_send(struct http_client *client, const struct http_request *request, struct error *err);

/* The one retry policy. Starts as { .client = client }. */
struct http_retry {
	struct http_client *client;
	unsigned failures, retry_after_waits;
	double since, retry_after_seconds;
	double until; /* as in struct http_plan */
};
/*
 * Call with the failure in *err, and the response behind it if there was one. True after a pause: try again. False when
 * the error is not ERROR_TRANSIENT or the retry timeout has passed; it then is no longer ERROR_TRANSIENT, so loops do
 * not nest.
 */
bool http_retry_wait(struct http_retry *retry, const struct http_response *response, struct error *err);
/* Work has moved on: earlier failures are forgotten. */
void http_retry_progress(struct http_retry *retry);

/* How to ask for one thing, again and again. Only `request` or `prepare` is needed. */
struct http_plan {
	/* May be NULL. Each attempt starts as a copy of it. It has no body_reader. */
	const struct http_request *request;
	/* Completes or signs each attempt's request, which already has its Range. ERROR_TRANSIENT is retried. */
	bool (*prepare)(void *context, struct http_request *request, struct error *err);
	/*
	 * Judges a response that is not 2xx; *err already holds http_status_error(). True tries again at once (a token
	 * or link was renewed; at most 5 times in a row, counted by `earlier`). False fails with *err, or backs off and
	 * retries when that is ERROR_TRANSIENT.
	 */
	bool (*refused)(void *context, struct http_response *response, unsigned earlier, struct error *err);
	/* Sees each 2xx head before its body is used. False is treated as for refused(); with EALREADY there is no
	 * pause. */
	bool (*accepted)(void *context, const struct http_response *response, struct error *err);
	void *context;
	/* 0, or the clock_seconds() after which nothing is tried again. The last error then stays ERROR_TRANSIENT. */
	double until;
};
/* The first 2xx response (or 3xx, with no_redirects), with its body unread. */
struct http_response *http_fetch(struct http_client *client, const struct http_plan *plan, struct error *err);
/* The same, but a body of at most `limit` bytes replaces the content of `body`, and a cut one is retried. */
struct http_response *http_call(struct http_client *client, const struct http_plan *plan, struct buffer *body,
				size_t limit, struct error *err);

struct http_download {
	struct http_plan plan;          /* plan.request is copied; plan.context must last until release() */
	void (*release)(void *context); /* may be NULL; called when the reader closes or fails to open */
	uint64_t offset, length;        /* a length of SIZE_UNKNOWN: the rest */
	uint64_t size;                  /* that the whole resource must have, or SIZE_UNKNOWN */
	const char *etag; /* that every response with an ETag must have; NULL: that of the first. Copied */
	bool unversioned; /* ETag and Last-Modified change while the resource does not, so they are ignored */
	bool immutable;   /* named by its hash: ETag and Last-Modified may differ between mirrors */
	/* An end that only the connection marks looks like a cut, so ask for more until a reply brings nothing new. */
	bool confirm_end;
};
/*
 * A range of a resource, in one request while nothing goes wrong. The first request is made here, unless the length is
 * 0. A cut body is resumed; a server that ignores Range is read from the start. A resource that changes is an error.
 */
struct reader *http_download(struct http_client *client, const struct http_download *wanted, struct error *err);

/* Whether the host of this URL has answered 429 in the last minutes. */
bool http_is_rate_limited(struct http_client *client, const char *url);

/*
 * A queue fetches ranges in the background, in order and many at once. It has one thread while there is work. With
 * `multiplex`, which suits small ranges, they share HTTP/2 connections where the server has that.
 */
struct http_queue *http_queue_open(struct http_client *client, bool multiplex);
/* Fails the ranges that are left. Close it before their `tls`, and not from a callback. */
void http_queue_close(struct http_queue *queue);

/* The callbacks run on the queue's thread, with no lock held, and may add ranges. */
struct http_range {
	struct http_request request; /* A GET. All those of one queue have the same `tls`. */
	uint64_t offset, size;       /* The size is that of the whole resource. */
	const struct iovec *parts;   /* The bytes land here, in order. */
	size_t part_count;
	/* The first `size` bytes are in place. */
	void (*progress)(struct http_range *self, uint64_t size);
	/* Called once, and last. `response` is the last one, without its body, or NULL. So is `failure` on success. */
	void (*done)(struct http_range *self, const struct http_response *response, const struct error *failure);
};
/*
 * Never waits. The range runs in the caller's cancellation scope. It follows redirects and asks again for the rest of a
 * slow reply or after a 429, but any other fault ends it. False when it was not taken.
 */
bool http_queue_add(struct http_queue *queue, struct http_range *range);
