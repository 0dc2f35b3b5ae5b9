/*
 * What Google Cloud Storage and Azure Blob Storage have in common. Both list a checksum with each object, so an
 * object's `etag` here is its version, a colon, and that checksum.
 */
#pragma once

#include "../common/checksum.h"
#include "bucket.h"

/* An implementation embeds this first, and is allocated. It owns its texts and tokens. */
struct rest_bucket {
	struct bucket bucket;
	const struct rest_dialect *dialect;
	const struct source_options *options;
	const struct source_context *context;
	char *name, *key;           /* as the source names them */
	char *server;               /* with no final slash; set by connect() */
	struct token_cache *tokens; /* may be NULL */
};

struct rest_dialect {
	enum checksum_kind checksum;
	const char *rights, *credentials; /* for hints: what a reader needs, and how to log in */
	bool (*connect)(struct rest_bucket *self, struct error *err);
	char *(*list_url)(const struct rest_bucket *self, const char *prefix, const char *token, unsigned maximum);
	bool (*parse_page)(struct bucket_page *page, const struct buffer *body, struct error *err);
	/* Makes it the request for an object and, unless NULL, for only that version. */
	void (*address)(const struct rest_bucket *self, const char *key, const char *version,
			struct http_request *request);
	/* The `etag` of the object that has answered, or NULL if it is a directory. */
	char *(*describe)(const struct http_response *response);
	/* What a refusal says, or NULL. */
	char *(*words)(const struct buffer *body);
	/* These two may be NULL. The first completes each request, and tells whether that gave it credentials. */
	bool (*sign)(const struct rest_bucket *self, struct http_request *request);
	void (*release)(struct rest_bucket *self);
};

/* Takes `self`, which is zeroed but for its own fields. `path` is NAME or NAME/KEY. */
struct source *rest_source_open(struct rest_bucket *self, const struct rest_dialect *dialect, const char *path,
				const struct source_options *options, const struct source_context *context,
				struct error *err);

/* For the fuzzer too. A document that is cut or malformed is ERROR_TRANSIENT. */
bool gcs_parse_page(struct bucket_page *page, const struct buffer *body, struct error *err);
bool azure_parse_page(struct bucket_page *page, const struct buffer *body, struct error *err);
