/* This is the state that the mounter's files share. Any thread may call, unless it says otherwise. */
#pragma once

#include "databake/base/pool.h"
#include "databake/mount/mount.h"
#include "databake/oci/public_keys.h"
#include "role.h"

struct mounter {
	const struct node_process *process;
	const struct mounter_options *options;
	struct http_client *http;
	struct role role;
	struct follower follower;
	struct public_keys keys;
	struct mount_cache *cache;
	struct budget threads; /* of the next two */
	struct pool *resolvers, *closers;

	pthread_mutex_t lock; /* guards the rest. Only the main thread changes `served`. */
	pthread_cond_t changed;
	struct served *served;
	struct whole_pull *pulls;
	json_t *resolving;    /* by namespace: how many of its volumes are being resolved */
	json_t *ended_counts; /* by image: the metrics of mounts that have ended */
};

/* remote.c: a repository, as some volumes may read it. It starts zeroed. */

struct remote {
	struct reference reference;
	char *domain; /* its trust domain in the cache */
	struct event_log log;
	struct store_credentials *credentials;
	struct store *store;
};
/* Does no I/O. `body` has a "reference" and its volumes' "logins". A malformed login fails only a single volume. */
bool remote_open(struct remote *remote, const struct mounter *mounter, const json_t *body, struct error *err);
bool remote_set_logins(struct remote *remote, json_t *logins, struct error *err);
void remote_release(struct remote *remote);

/* served.c: a mount, as it is served. Only the main thread opens, updates and ends one. */

struct served {
	struct served *next;
	struct message record;
	struct remote remote;
	struct image *image;
	struct digest_text digest;
	struct buffer init;
	struct ranged content;
	struct mount_connection connection;
	struct mount *mount;
};
/* Takes the record. Makes no request. */
struct served *served_open(struct mounter *mounter, struct message *record, struct error *err);
/* Needs the lock. It takes a newer description of the mount. */
void served_update(struct served *served, json_t *body);
void served_close(struct served *served);

/* resolve.c: a pool_task, whose item is a request of the driver, which it frees. */

pool_task resolve_and_answer;
/* Answers a request with an error. */
void resolve_refuse(struct mounter *mounter, const struct message *request, const struct error *err);
/* Puts the manifest that a mount is to serve into the message. */
bool resolve_add_manifest(struct message *answer, const struct document *manifest, struct error *err);

/* whole_pull.c: images that cannot be read by ranges. */

/* Adds the manifest and content of one to `answer`. ERROR_TRANSIENT says that the pull goes on. */
bool whole_pull_await(struct mounter *mounter, const json_t *request, const char *pinned, struct message *answer,
		      struct error *err);
/* Ends the pulls that nobody has asked for of late. It needs the lock. */
void whole_pulls_expire(struct mounter *mounter);

/* metrics.c */

/* A connection_handler for Prometheus. */
void metrics_serve(void *context, int fd);
/* Keeps the counts of a mount that is about to end. It needs the lock. */
void metrics_keep(struct mounter *mounter, const struct served *served);
