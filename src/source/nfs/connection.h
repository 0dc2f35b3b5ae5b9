/*
 * A connection is one mounted libnfs context. libnfs's own blocking calls cannot be cancelled, and some wait for ever.
 * These calls end when the run is cancelled, or when the server has been silent for `stall_seconds`. Only one thread
 * may use it at a time.
 *
 * If the server refuses a call, the error's `errnum` has its errno. A path that is too deep for the server is
 * ERROR_FAILED, and any other failure is ERROR_TRANSIENT. After a failure of any kind, close the connection.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#include "url.h"

struct nfs_mount {
	const struct share_url *url;
	unsigned version;
	char *top; /* the absolute path on the server that is mounted */
	double stall_seconds;
};

struct nfs_status {
	uint32_t mode; /* with the type, as in struct stat */
	uint64_t size;
	struct timespec changed; /* ctime */
	uint64_t stamp;          /* a hash of the size and times */
};

struct connection;
struct connection *connection_open(const struct nfs_mount *mount, struct error *err);
void connection_close(struct connection *connection);
DEFINE_AUTO(connection, connection_close)

/* Paths are clean, start at the top, and pass through no link. */
bool connection_stat(struct connection *connection, const char *path, struct nfs_status *status, struct error *err);
/* `size` is the link's, from its status. The caller frees the result. */
char *connection_read_link(struct connection *connection, const char *path, size_t size, struct error *err);

/* A part of a file to read, and what came of it. */
struct nfs_piece {
	void *data;
	uint64_t offset;
	size_t size;             /* afterwards smaller, if the file has ended */
	struct nfs_status after; /* of the file, once it had been read */
};
/* Leaves no file open, so that any connection can read the next piece, however much later. */
bool connection_read(struct connection *connection, const char *path, struct nfs_piece *piece, struct error *err);

/* The names in a directory. It does not depend on the connection that listed it. */
struct nfsdir;
struct nfsdir *connection_list(struct connection *connection, const char *path, struct error *err);
/* The next name, never "." or "..", or NULL. It lasts as long as the directory. */
const char *nfsdir_next(struct nfsdir *dir, struct nfs_status *status);
void nfsdir_close(struct nfsdir *dir);
DEFINE_AUTO(nfsdir, nfsdir_close)
