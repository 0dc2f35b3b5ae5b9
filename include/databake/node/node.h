/*
 * The node driver is two processes on a Kubernetes node. The driver is privileged: it answers the kubelet, and makes
 * FUSE mounts. The mounter is not: it reads images, and serves those mounts. docs/architecture.md has the protocol.
 *
 * Each runs until the root scope is cancelled, and then on until it has a successor or no volume is left. It returns
 * with its threads still running, and with requests that its successor will answer, so the process must end at once.
 */
#pragma once

#include "databake/base/environment.h"
#include "databake/node/event_log.h"

#define NODE_DRIVER_NAME "databake.io"

/* All of it outlives the process's threads. */
struct node_process {
	const char *dir;        /* which both share */
	const char *health_dir; /* of the socket that node_check() asks */
	struct event_log *log;
	const struct environment *environment;
};

struct driver_options {
	char *kubelet_dir, *node_name;
	char *provider_config, *provider_dir, *host_root; /* may be NULL */
	unsigned mounter_uid;
	unsigned successor_timeout; /* in seconds */
	bool allow_writable;
	bool no_resend; /* Recover as on a kernel before 6.9. */
};
bool node_run_driver(const struct node_process *process, const struct driver_options *options, struct error *err);

struct mounter_options {
	char *hosts_dir, *metrics_address; /* may be NULL */
	uint64_t cache_size;               /* 0: as much as stays clear of the kubelet's thresholds */
	struct strings plain_http_hosts;
	struct strings trust_domains; /* Each lists prefixes of repositories, with commas between them. */
	struct strings keys;          /* files */
	int prefetch;                 /* for volumes that do not say: 0, or 1 + the mode */
};
struct http_client;
bool node_run_mounter(const struct node_process *process, const struct mounter_options *options,
		      struct http_client *http, struct error *err);

/* Whether the "driver" or the "mounter" answers and, unless only life is asked for, is ready. */
bool node_check(const char *health_dir, const char *role, bool only_live, struct error *err);
