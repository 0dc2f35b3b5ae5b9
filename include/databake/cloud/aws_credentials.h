/*
 * A credential chain looks for an access key in the places and the order that the AWS tools use, and renews it before
 * it expires. Any thread may call.
 */
#pragma once

#include "databake/cloud/aws_profile.h"
#include "databake/cloud/sigv4.h"
#include "databake/net/http.h"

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
struct credential_chain *credential_chain_open(const struct credential_settings *settings);
void credential_chain_close(struct credential_chain *credentials);

/* Replaces *key with a copy of one that is good for a while yet. Where the chain has none, its id is NULL. */
bool credential_chain_get(struct credential_chain *credentials, struct access_key *key, struct error *err);
/* After a server refused `stale`: walks the chain again. True when there now is another key to try. */
bool credential_chain_renew(struct credential_chain *credentials, const struct access_key *stale);
/* Where the key came from, for messages: "the environment". Static. */
const char *credential_chain_origin(struct credential_chain *credentials);

/* For the region: "amazonaws.com", or that of a separate partition such as China's. */
const char *aws_domain(const char *region);
/* Asks ECR for the login of the key's owner, as USER:PASSWORD. It stays empty where there is no key. */
bool aws_registry_login(struct http_client *http, const struct environment *environment, const char *region,
			struct buffer *login, struct error *err);
