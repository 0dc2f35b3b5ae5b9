/* This module finds a repository's LFS server, and asks it for download links. Any thread may call. */
#pragma once

#include <jansson.h>

#include "databake/tree/lfs_pointer.h"
#include "snapshot.h"

/* Owns its texts. Starts zeroed. Holds either `url` or `refusal`. */
struct lfs_link {
	char *url;
	struct strings headers;
	double expiry; /* by clock_seconds(); 0 when the server names none */
	char *refusal;
	bool handed_out; /* by a server, so that its path may be a secret */
	bool missing;
	bool authenticated; /* no credentials may be added */
};
/* Reads an "action" of the batch API, or the answer of git-lfs-authenticate. False when it has no URL. */
bool lfs_link_parse(struct lfs_link *link, const json_t *action);
bool lfs_link_is_fresh(const struct lfs_link *link);
/* Sets the request's URL, and adds the link's headers. */
void lfs_link_apply(const struct lfs_link *link, struct http_request *request);
void lfs_link_release(struct lfs_link *link);
/* Fills links[i] for objects[i] from a batch reply, leaving those that it does not mention. */
bool lfs_links_parse(struct lfs_link *links, const struct lfs_pointer *objects, size_t count, const json_t *reply);

struct lfs_server;
/* Does nothing before the first question. The snapshot outlives it. */
struct lfs_server *lfs_server_open(const struct git_snapshot *snapshot);
void lfs_server_close(struct lfs_server *server);
/* Fills links[i], which start zeroed, for objects[i]. The caller releases them, also after a failure. */
bool lfs_server_ask(struct lfs_server *server, const struct lfs_pointer *objects, size_t count, struct lfs_link *links,
		    struct error *err);
