/* This parses the URL of an NFS source: nfs://HOST[:PORT]/PATH[?NAME=VALUE&...]. Any thread may call. */
#pragma once

#include <stdint.h>

#include "databake/base/memory.h"

#define NFS_UNSET UINT64_MAX

/* Owns its texts. Starts zeroed. A number that is not given is NFS_UNSET. */
struct share_url {
	char *host; /* an IPv6 address has no brackets */
	char *path; /* on the server, clean */
	uint64_t version, port, mount_port, uid, gid;
};

/* Failures are ERROR_USAGE. */
bool share_url_parse(struct share_url *url, const char *text, struct error *err);
void share_url_release(struct share_url *url);
