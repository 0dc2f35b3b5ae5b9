/* containerd's hosts.toml, which tells where a registry is really found, and which mirrors it has. */
#pragma once

#include "databake/base/memory.h"

/* Owns its texts. */
struct registry_host {
	char *origin, *authority; /* NULL for the registry at its own name */
	char *path;               /* of the API, such as /v2 */
	struct strings ca_files, headers;
	char *certificate, *key; /* may be NULL */
	bool skip_verify;
};

/* Starts zeroed. */
struct registry_hosts {
	struct registry_host server;
	struct {
		struct registry_host *items;
		size_t count, capacity;
	} mirrors; /* that may be pulled from, in the file's order */
};

/* Reads the file that containerd would. Having none is no failure. */
bool registry_hosts_read(struct registry_hosts *hosts, const char *hosts_dir, const char *registry, struct error *err);
/* `dir` is where relative paths start. */
bool registry_hosts_parse(struct registry_hosts *hosts, const char *text, const char *dir, struct error *err);
void registry_hosts_release(struct registry_hosts *hosts);
