/* An export, behind a bounded pool of connections. Calls are those of connection.h, retried. Any thread may call. */
#pragma once

#include "connection.h"
#include "databake/source/source.h"

#define SHARE_CONNECTIONS 16

struct share;

/*
 * Finds the export within the address's path. The top is a folder on that path: as a rule the deepest, but
 * with `widest` the highest that the server mounts. The address and context outlive the share.
 */
struct share *share_open(const struct nfs_address *address, const struct source_context *context, bool widest,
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
