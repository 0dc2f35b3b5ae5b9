/* The credential chain of the AWS tools, with renewal. Any thread may call. */
#pragma once

#include "databake/net/http.h"
#include "profile.h"
#include "sigv4.h"

/* All borrowed: they outlive the credentials. */
struct credential_settings {
	struct http_client *http;
	const struct environment *environment;
	struct http_tls *tls;
	const char *profile;   /* needed with `aws_keys` or `aws_roles` */
	bool profile_is_given; /* by an option, which outranks the environment's keys */
	const char *region;
	bool alibaba;              /* look at Alibaba Cloud's variables first */
	bool maxcompute;           /* of those, take the ODPS_* ones in place of OSS_* */
	bool aws_keys;             /* the environment's and files' AWS keys may be used */
	bool aws_roles;            /* so may the roles of this pod or machine */
	bool needs_metadata_token; /* instance metadata is not asked the older way, without one */
};

/* Looks for nothing until it is asked. */
struct credentials *credentials_open(const struct credential_settings *settings);
void credentials_close(struct credentials *credentials);

/* Replaces *key with a copy of one that is good for a while yet. Where the chain has none, its id is NULL. */
bool credentials_get(struct credentials *credentials, struct access_key *key, struct error *err);
/* After a server refused `stale`: walks the chain again. True when there now is another key to try. */
bool credentials_renew(struct credentials *credentials, const struct access_key *stale);
/* Where the key came from, for messages: "the environment". Static. */
const char *credentials_origin(struct credentials *credentials);
