/* This module signs requests with AWS Signature Version 4. Any thread may call. */
#pragma once

#include <time.h>

#include "databake/base/digest.h"
#include "databake/net/http.h"

/* Owns its texts. Without an id, requests go unsigned. */
struct access_key {
	char *id, *secret, *token;
	time_t expires; /* 0: never */
};
struct access_key access_key_copy(const struct access_key *key);
void access_key_release(struct access_key *key);

/* The key for a scope of "DAY/REGION/SERVICE/ENDING". Alibaba Cloud makes its own this way, with another prefix. */
struct digest sigv4_derive_key(const char *prefix, const char *secret, const char *scope);

struct sigv4_request {
	const char *method;
	/* Path and query are signed as they stand: the caller has percent-encoded them and sorted the query. */
	const char *url;
	const char *body; /* NULL is empty */
	const char *region, *service;
	time_t now;
};

/* Sets Authorization and its x-amz-* headers, and Host unless that is set. It signs Host and every x-amz-* header. */
void sigv4_sign(const struct sigv4_request *request, const struct access_key *key, struct http_request *into);
