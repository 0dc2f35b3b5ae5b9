/*
 * A share is an NFS export behind a bounded pool of connections, which it owns. Its calls are those of connection.h,
 * but they reconnect and retry after a transient failure. Any thread may call.
 */
#pragma once

#include "connection.h"
#include "databake/source/source.h"

#define SHARE_CONNECTIONS 16

struct share;

/*
 * Finds the export that holds the URL's path, and mounts one directory on that path, which is called the top. That is
 * usually the deepest one, but with `widest` it is the highest that the server allows. The URL and the context must
 * outlive the share.
 */
struct share *share_open(const struct share_url *url, const struct source_context *context, bool widest,
			 struct error *err);
void share_close(struct share *share);
/* The top's absolute path on the server. */
const char *share_top(const struct share *share);

/* Sets the hint for a path that the server does not show. Returns false. */
bool share_hint_at_export(struct error *err);

bool share_stat(struct share *share, const char *path, struct nfs_status *status, struct error *err);
char *share_read_link(struct share *share, const char *path, size_t size, struct error *err);
bool share_read(struct share *share, const char *path, struct nfs_piece *piece, struct error *err);
struct nfsdir *share_list(struct share *share, const char *path, struct error *err);
