/*
 * This module parses the URL of a Git repository, in the forms that people and .gitmodules files write. Any thread may
 * call.
 */
#pragma once

#include "databake/base/memory.h"

/* A SOURCE, taken apart. Owns its texts, of which only `url` is always set. Starts zeroed. */
struct git_url {
	char *url;  /* as `git clone` takes it; may hold a password */
	char *ref;  /* a branch, tag or commit */
	char *path; /* clean */
	char *page; /* the REF/PATH of a pasted URL: only the repository's refs tell where REF ends */
};

bool git_url_parse(struct git_url *address, const char *from, struct error *err);
/* A spelling without secrets that parses to the same place. The caller frees it. */
char *git_url_format(const struct git_url *address);
void git_url_release(struct git_url *address);

enum git_protocol {
	PROTOCOL_HTTP,
	PROTOCOL_SSH,
	PROTOCOL_LOCAL,
};

/* How to reach a repository. Owns its texts. Starts zeroed. */
struct git_location {
	enum git_protocol protocol;
	char *url;             /* HTTP: without the credentials and a final slash */
	char *user, *password; /* HTTP, and `user` for SSH; NULL when absent */
	char *host, *port;     /* SSH; `port` may be NULL */
	char *path;            /* SSH and local */
};

/* No part of an SSH location can be taken for an option of ssh. */
bool git_location_parse(struct git_location *location, const char *url, struct error *err);
void git_location_release(struct git_location *location);

bool git_url_is_local(const char *url);
/* Without a password or token. The caller frees it. */
char *git_url_redact(const char *url);
/* Where a submodule lives. Beneath a remote parent that is never on this machine. The caller frees it. */
char *git_url_of_submodule(const char *parent_url, const char *written, struct error *err);
