/*
 * A registry is a store that reaches one repository through the OCI distribution protocol. This header is private to
 * the files that implement it. Any thread may use a registry, and one at a time a call.
 */
#pragma once

#include <pthread.h>

#include "backend.h"
#include "challenge.h"
#include "databake/net/http.h"
#include "databake/oci/credentials.h"
#include "hosts_file.h"
#include "login.h"

/* A reply that brings less in a stall timeout counts as silent. */
#define MIN_PROGRESS (4 * KiB)

/* What a registry publishes, or is known for. 0 where nothing is known. */
struct vendor {
	const char *name;
	uint64_t blob_size;
	unsigned layers;
	uint64_t min_chunk_size, max_chunk_size;
	unsigned max_chunks;
	bool no_chunks;
	const char *repository_hint; /* what it asks of a repository before a push */
};
/* By the host or, for those that people run themselves, by its challenge. Never NULL. */
const struct vendor *vendor_of(const char *host, const struct challenge *challenge);

enum dialect {
	DIALECT_STREAM, /* one PATCH of unstated length, then an empty PUT */
	DIALECT_WHOLE,  /* one PUT, which needs the digest first */
	DIALECT_CHUNKS, /* many PATCHes, then an empty PUT */
};

struct method {
	enum dialect dialect;
	uint64_t chunk_size, chunk_ceiling;
};

struct token {
	char *scope, *value;
	double renew_at;
};

/* What requests for ranges have shown of a blob. */
struct blob_state {
	struct digest blob;
	char *redirect; /* where the registry last sent one */
	/* The registry has answered one with the whole blob. A thread reads that, and then ranges are awaited. */
	bool draining;
	double ranges_due_at;
};

struct registry {
	struct store store;
	_Atomic bool writing;      /* tokens are asked for with the right to push */
	_Atomic bool head_refused; /* blobs are looked for with GET */
	_Atomic bool get_refused;  /* blobs are looked for with HEAD */
	_Atomic bool delete_refused;
	_Atomic bool connected, serves_ranges;
	struct http_queue *small_ranges, *large_ranges;
	const struct registry_host *host; /* from hosts.toml; may be NULL */
	const char *stands_for;           /* the registry's name, where `host` has another; else NULL */

	pthread_mutex_t session_lock; /* held across requests, so that one thread logs in for all */
	char *origin;                 /* scheme and host; with `tls` and `vendor`, fixed once connected */
	struct http_tls *tls;
	const struct vendor *vendor;
	struct error connect_failure; /* the last */
	double connect_failed_at;
	struct challenge challenge;
	struct credentials credentials;
	struct login login;
	bool credentials_read, credentials_given;
	unsigned credentials_version; /* of the store's explicit credentials, when they were read */
	char *refresh_token;
	struct error token_failure; /* the last, if the token service was down */
	double token_failure_until; /* when others stop taking that for their own */
	struct {
		struct token *items;
		size_t count, capacity;
	} tokens;

	pthread_mutex_t lock; /* for all that follows */
	struct method method; /* that worked after another had failed; else zeroes */
	struct strings said;
	struct {
		struct blob_state *items;
		size_t count, capacity;
	} blobs;

	pthread_mutex_t referrers_lock; /* held while the fallback tag is rewritten */
};

/* Before the first request: sends all to this host, on behalf of the registry `name`. It borrows both. */
void registry_use_host(struct store *store, const struct registry_host *host, const char *name);
/* Finds the URL scheme and the kind of authentication. After a failure, the next call tries again. */
bool registry_connect(struct registry *registry, struct error *err);
/* A copy of a URL that the registry gave. One behind a TLS proxy may name itself with http: that is mended. */
char *registry_url(const struct registry *registry, const char *url);
/* Says a line only the first time. */
void registry_say_once(struct registry *registry, enum report_level level, const char *format, ...) PRINTF_LIKE(3, 4);
/* The CAs and client certificate in the host's certs.d directories. *tls is NULL when there are none. */
bool certs_open(const char *host, const struct store_options *options, struct http_tls **tls, struct error *err);

/* One logical request, over all its attempts. Starts zeroed. */
struct call {
	struct registry *registry;
	struct http_request request;
	struct login_attempt login;
	char *scope;          /* beyond the repository's usual one */
	char *demanded_scope; /* that a challenge asked for */
	char *credential;     /* that the last attempt carried */
	double until;         /* as in struct http_plan; it bounds the wait for a token too */
	int status;           /* of the last refusal; 0 when there was no response */
	char code[48];        /* its first error code, or "" */
};
/* The path follows /v2/REPOSITORY/, unless it starts with "/". */
bool call_begin(struct call *call, struct registry *registry, const char *method, struct error *err, const char *format,
		...) PRINTF_LIKE(5, 6);
/* For a URL that the connected registry gave. */
void call_begin_at(struct call *call, struct registry *registry, const char *method, const char *url);
/* Retries until a 2xx. `body` may be NULL, which drops it. */
struct http_response *call_run(struct call *call, struct buffer *body, size_t limit, struct error *err);
/* One attempt, whatever its status. Pass a refusal to call_refused(). */
struct http_response *call_send(struct call *call, struct error *err);
/* For what may as well fail: only authentication is tried again, once. NULL for anything but a 2xx. */
struct http_response *call_try(struct call *call, struct error *err);
/* The three steps of a struct http_plan. */
bool call_prepare(void *context, struct http_request *request, struct error *err);
bool call_refused(void *context, struct http_response *response, unsigned earlier, struct error *err);
bool call_accepted(void *context, const struct http_response *response, struct error *err);
void call_release(struct call *call);
/* What a refusal's body says, as a new text; NULL when it is in no form that we know. `code` gets the first code. */
char *refusal_words(const char *body, char *code, size_t code_size);

/* Adds the Authorization header, if the registry asks for one. */
bool auth_add(struct call *call, struct http_request *request, struct error *err);
/* After a 401: true when another try can do better. Else *err, which describes the response, is completed. */
bool auth_renew(struct call *call, const struct http_response *response, unsigned earlier, struct error *err);
/* Gives a refusal its hint, by whether there are credentials and where they came from. */
bool auth_explain(struct registry *registry, struct error *err);
void auth_release(struct registry *registry);

bool registry_lists_blob(struct store *self, const struct descriptor *blob, bool *present, struct error *err);
/* The `refused` of a plan that reads a blob. */
bool blob_refused(void *context, struct http_response *response, unsigned earlier, struct error *err);
struct reader *registry_read_range(struct store *self, const struct descriptor *blob, uint64_t offset, uint64_t length,
				   double until, struct error *err);
bool registry_start_range(struct store *self, struct store_range *range);
bool registry_check_write(struct store *self, struct error *err);
bool registry_put_blob(struct store *self, struct blob_maker *maker, const struct store *holder, struct error *err);
bool registry_get_manifest(struct store *self, const char *name, struct document *manifest, struct error *err);
bool registry_put_manifest(struct store *self, const char *tag, const struct document *manifest, struct error *err);
void registry_remove(struct store *self, struct removal *removals, size_t count);
bool registry_list_tags(struct store *self, struct strings *tags, struct error *err);
bool registry_referrers(struct store *self, const struct digest *subject, json_t *found, struct error *err);
/* Lists a manifest under its subject's fallback tag. */
bool registry_add_referrer(struct registry *registry, const struct digest *subject, const struct document *manifest,
			   struct error *err);
