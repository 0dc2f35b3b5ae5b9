/* What an hf:// address, or the address of a page on the hub, names. */
#pragma once

#include "databake/base/environment.h"

/* Starts zeroed and owns its texts, which are decoded. */
struct hub_address {
	const char *type; /* "datasets", "models" or "spaces" */
	char *id;         /* "owner/name", or an old one of one part */
	char *revision;
	char *path; /* "" for the whole repository */
};

/* The server's address, without a final slash: HF_ENDPOINT or the public hub. The caller frees it. */
char *hub_endpoint(const struct environment *environment);
/* Whether a web URL is a page of the hub. */
bool hub_is_address(const char *from, const struct environment *environment);
/* Failures are ERROR_USAGE. */
bool hub_address_parse(struct hub_address *address, const char *from, const struct environment *environment,
		       struct error *err);
void hub_address_release(struct hub_address *address);
