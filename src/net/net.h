/*
 * This header is private to the HTTP layer. It declares the client, its pool of libcurl handles, and the steps of a
 * request.
 */
#pragma once

#include <curl/curl.h>
#include <pthread.h>
#include <string.h>

#include "databake/net/http.h"
#include "databake/net/url.h"
#include "pace.h"

#define CANCEL_CHECK_SECONDS 0.1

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
	bool skip_verify;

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

/* For the requests with `web_requests`. See etiquette.c. */
struct etiquette {
	CURLSH *jar; /* NULL before the first of them */
	pthread_mutex_t jar_lock;
	unsigned bound, in_flight, answered, lone_refusals;
	uint64_t admitted, lowered_at; /* These count requests. */
	_Atomic double driven_at;      /* when a thread last waited for one */
};

/* How things stood when a request was let go. */
struct admission {
	unsigned max_requests, beside, bound;
	uint64_t number; /* 0: it is no such request */
};

/* A host and port that the client sends to. The client's lock guards what is not atomic. */
struct host {
	struct http_client *client;
	char *authority;
	_Atomic unsigned users;
	_Atomic bool answered;
	_Atomic double usual_step;             /* in seconds; see speed.c */
	size_t busy_channels, queued_requests; /* in flight */
	struct pace pace;
	struct etiquette etiquette;
	_Atomic bool wants_auth_tls, tried_auth_tls; /* of an FTP server */
	bool has_first; /* A thread is first in line for its turn, and the others wait for `turn`. */
	pthread_cond_t turn;
};

struct http_client {
	struct http_options options;
	char *ca_file;
	struct http_tls *tls;
	double opened;
	double stall_seconds;
	double retry_seconds; /* 0: the default */

	pthread_mutex_t lock;                  /* for all that follows */
	const curl_version_info_data *curl;    /* set by client_start(), and then constant */
	size_t busy_channels, queued_requests; /* in flight */
	pthread_cond_t channel_returned;
	struct {
		struct channel **items;
		size_t count, capacity;
	} idle;
	struct {
		struct host **items;
		size_t count, capacity;
	} hosts;
	bool netrc_read;
	struct netrc netrc;
	double next_notice;
};

/* Starts libcurl, unless that has been done. It comes before the other calls of a request. */
bool client_start(struct http_client *client, struct error *err);
/* Whether the bounds on connections allow one more request, beside these numbers of them. */
bool client_has_room(const struct http_client *client, size_t in_all, size_t for_host);
/* Waits up to `timeout` seconds while all channels are busy. Takes the reference to `trusted`, which may be NULL. */
struct channel *channel_take(struct http_tls *tls, struct x509_store_st *trusted, struct host *host, double timeout,
			     struct error *err);
/* Closes the idle channels of `tls`. */
void channels_close(const struct http_tls *tls);
void channel_return(struct host *host, struct channel *channel);

/* The client keeps a host at least until it is released. */
struct host *host_hold(struct http_client *client, const char *authority);
void host_release(struct host *host);
DEFINE_AUTO(host, host_release)
void host_free(struct host *host);
/* Waits until the host's pace lets the request go. */
bool host_await_turn(struct host *host, const struct http_request *request, struct error *err);
/* Sets the error of a request that was not sent because of the pace, and returns false. */
bool host_is_refusing(const struct host *host, struct error *err);
void host_note_reply(struct host *host, const struct http_response *response, double sent_at);
void host_note_step(struct host *host, double seconds);

/* Waits until the host's bound lets the request go. Each success needs an etiquette_leave(). */
bool etiquette_enter(struct host *host, const struct http_request *request, struct admission *admission,
		     struct error *err);
void etiquette_leave(struct host *host);
/* True for a refusal that the load may have caused. The bound is then lower. */
bool etiquette_note_reply(struct host *host, const struct admission *admission, int status);
void etiquette_use_jar(struct host *host, CURL *easy);
/* A handle keeps its jar through a reset. */
void etiquette_put_jar_back(CURL *easy);
void etiquette_list_cookies(CURL *easy, struct strings *values);
void etiquette_release(struct etiquette *self);

#define IDENTITY_HINT                                                                                                  \
	"a client certificate and its key must belong together, and be PEM with LF or CRLF line ends, "                \
	"no indentation and no passphrase"

/* A new reference to the CAs to trust, as their files are now. NULL on failure. */
struct x509_store_st *tls_trusted(struct http_tls *tls, struct error *err);
/* The client certificate is offered only when `identify` is set. */
bool tls_configure(const struct http_tls *tls, CURL *easy, struct x509_store_st *trusted, bool identify,
		   struct error *err);

/* Cuts `text` up as it goes. */
bool netrc_parse(struct netrc *netrc, char *text, struct error *err);
void netrc_release(struct netrc *netrc);
/* Reads the user's file, unless that has been done. */
bool netrc_load(struct http_client *client, struct error *err);
/* After netrc_load(). `user` may be NULL, for any. The entry lasts as long as the client. */
const struct netrc_entry *netrc_find(struct http_client *client, const char *host, const char *user, bool or_default);

double request_stall_seconds(const struct http_client *client, const struct http_request *request);

/* The first and the current URL of a request that follows redirects. Starts zeroed. */
struct redirect_chain {
	struct url first, now;
	char *shown; /* as in the response */
	unsigned hops;
	bool redirected;
	bool as_get; /* a redirect has dropped the method and body */
};
bool redirect_chain_begin(struct redirect_chain *chain, const struct http_request *request, struct error *err);
void redirect_chain_release(struct redirect_chain *chain);
/* Makes the request as it may be sent to the current URL. True when that is trusted as the first one is. */
bool redirect_make_hop(struct http_client *client, const struct redirect_chain *chain,
		       const struct http_request *request, struct http_request *hop);
bool redirect_is_due(const struct http_request *request, const struct http_response *response);
bool redirect_follow(struct redirect_chain *chain, const struct http_request *request,
		     const struct http_response *response, struct error *err);

static inline bool url_is_https(const struct url *url)
{
	return strcmp(url->scheme, "https") == 0;
}

static inline bool url_is_ftp(const struct url *url)
{
	return strcmp(url->scheme, "ftp") == 0 || strcmp(url->scheme, "ftps") == 0;
}

static inline bool url_has_tls(const struct url *url)
{
	return url_is_https(url) || strcmp(url->scheme, "ftps") == 0;
}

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
/* The same for a 429. */
double quota_timeout(const struct http_client *client);
/* The seconds that a response asks us to wait, or a negative number. */
double retry_delay_asked(const struct http_response *response);
/* http_fetch() within a longer series of attempts. */
struct http_response *fetch_with(struct http_retry *retry, const struct http_plan *plan, struct error *err);
