/* The ways in which people and .gitmodules files spell a Git repository. Any thread may call. */
#pragma once

#include "databake/base/memory.h"

/* A SOURCE, taken apart. Owns its texts, of which only `url` is always set. Starts zeroed. */
struct git_address {
	char *url;  /* as `git clone` takes it; may hold a password */
	char *ref;  /* a branch, tag or commit */
	char *path; /* clean */
	char *page; /* the REF/PATH of a pasted address: only the repository's refs tell where REF ends */
};

bool git_address_parse(struct git_address *address, const char *from, struct error *err);
/* A spelling without secrets that parses to the same place. The caller frees it. */
char *git_address_format(const struct git_address *address);
void git_address_release(struct git_address *address);

enum git_protocol {
	PROTOCOL_HTTP,
	PROTOCOL_SSH,
	PROTOCOL_LOCAL,
};

/* How to reach a repository. Owns its texts. Starts zeroed. */
struct git_location {
	enum git_protocol protocol;
	char *url;             /* HTTP: without the login and a final slash */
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
