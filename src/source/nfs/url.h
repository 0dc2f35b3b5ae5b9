/* nfs://HOST[:PORT]/PATH[?NAME=VALUE&...] */
#pragma once

#include <stdint.h>

#include "databake/base/memory.h"

#define NFS_UNSET UINT64_MAX

/* Owns its texts. Starts zeroed. A number that is not given is NFS_UNSET. */
struct nfs_address {
	char *host; /* an IPv6 address has no brackets */
	char *path; /* on the server, clean */
	uint64_t version, port, mount_port, uid, gid;
};

/* Failures are ERROR_USAGE. */
bool nfs_address_parse(struct nfs_address *address, const char *text, struct error *err);
void nfs_address_release(struct nfs_address *address);
