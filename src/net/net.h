/*
 * This header is private to the HTTP layer. It declares the client, its pool of libcurl handles, and the steps of a
 * request.
 */
#pragma once

#include <curl/curl.h>
#include <pthread.h>

#include "databake/net/http.h"
#include "databake/net/url.h"

/* A libcurl handle with the connections that it keeps open. It serves one request at a time. */
struct channel {
	CURLM *multi;
	CURL *easy;
	char *authority; /* that it was last asked for */
	/* libcurl does not know which CAs verified a connection, so a channel is reused only with the same ones. */
	const struct http_tls *tls;
	struct x509_store_st *trusted; /* a reference; NULL before its first verified request */
	struct buffer spill;
	struct buffer unread; /* what its last connection still held when it was closed */
};

struct http_tls {
	struct http_client *client;
	struct strings ca_files;
	char *certificate, *key;

	pthread_mutex_t lock;          /* for all that follows */
	struct x509_store_st *trusted; /* read on first use */
	uint64_t version;              /* of the files that it was read from */
};

struct netrc_entry {
	char *machine; /* NULL: the default */
	char *login, *password;
};
struct netrc {
	struct netrc_entry *items;
	size_t count, capacity;
};

struct http_client {
	struct http_options options;
	char *ca_file;
	struct http_tls *tls;
	double opened;
	double stall_seconds;
	double retry_seconds; /* 0: the default */

	pthread_mutex_t lock;               /* for all that follows */
	const curl_version_info_data *curl; /* set by client_start(), and then constant */
	size_t busy_channels;
	pthread_cond_t channel_returned;
	struct {
		struct channel **items;
		size_t count, capacity;
	} idle;
	struct strings answered; /* authorities that have sent a response */
	bool netrc_read;
	struct netrc netrc;
	double next_notice;
};

/* Starts libcurl, unless that has been done. It comes before the other calls of a request. */
bool client_start(struct http_client *client, struct error *err);
/* Waits up to `timeout` seconds while all channels are busy. Takes the reference to `trusted`, which may be NULL. */
struct channel *channel_take(struct http_tls *tls, struct x509_store_st *trusted, const char *authority, double timeout,
			     struct error *err);
/* Closes the idle channels of `tls`. */
void channels_close(const struct http_tls *tls);
void channel_return(struct http_client *client, struct channel *channel);
void client_note_answer(struct http_client *client, const char *authority);
bool client_was_answered(struct http_client *client, const char *authority);

#define IDENTITY_HINT                                                                                                  \
	"a client certificate and its key must belong together, and be PEM with LF or CRLF line ends, "                \
	"no indentation and no passphrase"

/* A new reference to the CAs to trust, as their files are now. NULL on failure. */
struct x509_store_st *tls_trusted(struct http_tls *tls, struct error *err);
/* The client certificate is offered only when `identify` is set. */
bool tls_configure(const struct channel *channel, bool identify, struct error *err);

/* Cuts `text` up as it goes. */
bool netrc_parse(struct netrc *netrc, char *text, struct error *err);
void netrc_release(struct netrc *netrc);
/* Reads the user's file, unless that has been done. */
bool netrc_load(struct http_client *client, struct error *err);
/* After netrc_load(). `user` may be NULL, for any. The entry lasts as long as the client. */
const struct netrc_entry *netrc_find(struct http_client *client, const char *host, const char *user, bool or_default);

/* One request to one URL, which follows no redirect. `request->url` is ignored. */
struct http_response *transfer_start(struct http_client *client, const struct http_request *request,
				     const struct url *url, const char *shown, bool identify, struct error *err);

/* Whether url_redact() could not tell the host in this result from credentials. */
bool url_host_is_hidden(const char *shown);
/* Adds the values and parts of `address` that `shown` leaves out. */
void secrets_add_url(struct strings *secrets, const char *address, const char *shown);
/* A server's words, without the secrets of at least `minimum` bytes, and with URLs redacted. The caller frees it. */
char *secrets_hide(const struct strings *secrets, const char *text, size_t minimum);

/* "bytes FIRST-LAST/TOTAL". What the header leaves open is SIZE_UNKNOWN. */
struct content_range {
	uint64_t first, last, total;
};
bool content_range_parse(struct content_range *range, const char *text);

/* Fills in the status and headers from raw text, which it cuts up. Returns the body, or NULL when there is no head. */
const char *response_parse(struct http_response *response, char *text);

/* For how many seconds without progress such a failure is retried. */
double retry_timeout(const struct http_client *client, const struct error *err);
/* The seconds that a response asks us to wait, or a negative number. */
double retry_delay_asked(const struct http_response *response);
/* http_fetch() within a longer series of attempts. */
struct http_response *fetch_with(struct http_retry *retry, const struct http_plan *plan, struct error *err);
