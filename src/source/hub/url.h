/* This module parses an hf:// URL, or that of a page on the hub, into a repository, a revision and a path. */
#pragma once

#include "databake/base/environment.h"

/* Starts zeroed and owns its texts, which are decoded. */
struct hub_url {
	const char *type; /* "datasets", "models" or "spaces" */
	char *id;         /* "owner/name", or an old one of one part */
	char *revision;
	char *path; /* "" for the whole repository */
};

/* The server's URL, without a final slash: HF_ENDPOINT or the public hub. The caller frees it. */
char *hub_endpoint(const struct environment *environment);
/* Whether a web URL is a page of the hub. */
bool hub_is_url(const char *from, const struct environment *environment);
/* Failures are ERROR_USAGE. */
bool hub_url_parse(struct hub_url *address, const char *from, const struct environment *environment, struct error *err);
void hub_url_release(struct hub_url *address);
