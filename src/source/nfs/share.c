#include "share.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/net/http.h"
#include "databake/tree/path.h"

#define MOUNT_TRIES 4

struct share {
	struct nfs_mount mount;
	const struct source_context *context;
	pthread_mutex_t lock;
	pthread_cond_t returned;
	struct connection *idle[SHARE_CONNECTIONS];
	size_t idle_count, busy_count;
};

static bool is_denial(const struct error *err)
{
	return err->errnum == EACCES || err->errnum == EPERM;
}

static struct connection *mount_dir(struct nfs_mount *mount, unsigned depth, struct error *err)
{
	const char *path = mount->url->path, *rest = path_strip(path, depth);
	size_t length = !depth ? 0 : rest ? (size_t)(rest - path - 1) : strlen(path);
	struct nfs_status status;

	free(mount->top);
	mount->top = string_format("/%.*s", (int)length, path);

	AUTO(connection) *connection = connection_open(mount, err);

	if (!connection || !connection_stat(connection, "", &status, err))
		return NULL;

	/* Version 4 shows its root to everyone, so having that says nothing of the path. */
	AUTO_FREE char *first = string_copy_n(path, strcspn(path, "/"));

	if (!depth && !connection_stat(connection, first, &(struct nfs_status){ 0 }, err))
		return NULL;
	if (S_ISDIR(status.mode))
		return TAKE(connection);
	errno = ENOTDIR;
	error_errno(err, "the server says");
	return NULL;
}

/* A connection can break during the first mount too. A wrong URL must still fail soon, so there is no pause. */
static struct connection *mount_despite_breaks(struct nfs_mount *mount, unsigned depth, struct error *err)
{
	double began = clock_seconds();

	for (unsigned tries = 1;; tries++) {
		struct connection *connection = mount_dir(mount, depth, err);

		if (connection || err->kind != ERROR_TRANSIENT || tries == MOUNT_TRIES ||
		    clock_seconds() - began > mount->stall_seconds)
			return connection;
	}
}

static struct connection *find_export(struct nfs_mount *mount, bool widest, struct error *err)
{
	const char *path = mount->url->path;
	unsigned parts = *path != 0;

	for (const char *c = path; *c; c++)
		parts += *c == '/';
	for (unsigned i = 0; i <= parts; i++) {
		struct error attempt;
		unsigned depth = widest ? i : parts - i;
		struct connection *connection = mount_despite_breaks(mount, depth, &attempt);

		if (connection)
			return connection;
		if (!attempt.errnum || depth == parts)
			*err = attempt;
		if (!attempt.errnum)
			break;
	}
	return NULL;
}

/* Some servers hide an export from a client that may not use it, so a missing path can be a refusal too. */
bool share_hint_at_export(struct error *err)
{
	return error_hint(
		err,
		"check that the path is exported to this machine (`showmount -e HOST`; under version 4 it starts at "
		"the pseudo root)%s",
		geteuid() ? "; without root, the export must also have the `insecure` option" : "");
}

static void explain_mount(struct error *err)
{
	if (err->kind == ERROR_CANCELLED)
		return;
	if (err->errnum)
		share_hint_at_export(err);
	else
		error_hint(err, "check the server's name; ?version=, ?nfsport= and ?mountport= say how to reach it");
	if (err->kind == ERROR_TRANSIENT)
		err->kind = ERROR_FAILED;
}

/* How many parts of the path are directories, or 0 when a link among them may lead anywhere. */
static unsigned plain_depth(struct connection *connection, const char *path)
{
	AUTO_FREE char *start = string_copy(path);
	struct nfs_status status = { .mode = S_IFDIR };
	struct error ignored;
	unsigned depth = 0;

	for (size_t end = 0; path[end] && S_ISDIR(status.mode); depth += S_ISDIR(status.mode)) {
		start[end] = path[end];
		end += 1 + strcspn(path + end + 1, "/");
		start[end] = 0;
		if (!connection_stat(connection, start, &status, &ignored) || S_ISLNK(status.mode))
			return 0;
	}
	return depth;
}

/* Under version 4, libnfs follows links in a path that it mounts, and reads past their ends. So it is given none. */
static struct connection *find_top(struct nfs_mount *mount, bool widest, struct error *err)
{
	AUTO(connection) *connection = find_export(mount, widest || mount->version == 4, err);

	if (!connection || widest || mount->version == 3 || strcmp(mount->top, "/") != 0)
		return TAKE(connection);
	/* Servers limit the parts of a path that one request may look up. */
	return mount_despite_breaks(mount, plain_depth(connection, mount->url->path), err);
}

/* Version 3 needs fewer requests for a file, but a port alone does not reach it: it also needs its mount service. */
static struct connection *choose_version(struct nfs_mount *mount, bool widest, struct error *err)
{
	const struct share_url *url = mount->url;
	bool given = url->version != NFS_UNSET;
	struct error second = { 0 };

	mount->version = given ? url->version : url->port != NFS_UNSET && url->mount_port == NFS_UNSET ? 4 : 3;

	struct connection *connection = find_top(mount, widest, err);

	if (connection || given || err->kind == ERROR_CANCELLED)
		return connection;
	mount->version = mount->version == 3 ? 4 : 3;
	connection = find_top(mount, widest, &second);
	if (!connection && (second.kind == ERROR_CANCELLED || (second.errnum && !err->errnum)))
		*err = second;
	return connection;
}

struct share *share_open(const struct share_url *url, const struct source_context *context, bool widest,
			 struct error *err)
{
	struct nfs_mount mount = { .url = url, .stall_seconds = http_client_stall_seconds(context->http) };
	struct connection *first = choose_version(&mount, widest, err);

	if (!first) {
		free(mount.top);
		explain_mount(err);
		error_wrap(err, "mount");
		return NULL;
	}
	struct share *share = NEW(struct share);

	*share = (struct share){ .mount = mount, .context = context, .idle = { first }, .idle_count = 1 };
	pthread_mutex_init(&share->lock, NULL);
	pthread_cond_init(&share->returned, NULL);
	report_detail(context->report, "nfs: reading %s:%s with version %u", url->host, mount.top, mount.version);
	return share;
}

void share_close(struct share *share)
{
	for (size_t i = 0; i < share->idle_count; i++)
		connection_close(share->idle[i]);
	pthread_cond_destroy(&share->returned);
	pthread_mutex_destroy(&share->lock);
	free(share->mount.top);
	free(share);
}

const char *share_top(const struct share *share)
{
	return share->mount.top;
}

/* A connection is lent for one call and never while its borrower waits for anything else, so this wait ends. */
static struct connection *borrow(struct share *share, struct error *err)
{
	pthread_mutex_lock(&share->lock);
	while (share->busy_count == SHARE_CONNECTIONS)
		pthread_cond_wait(&share->returned, &share->lock);
	share->busy_count++;

	struct connection *connection = share->idle_count ? share->idle[--share->idle_count] : NULL;

	pthread_mutex_unlock(&share->lock);
	return connection ? connection : connection_open(&share->mount, err);
}

/* `connection` is NULL when it was lost. The idle ones then most likely are too, and each would cost a retry. */
static void give_back(struct share *share, struct connection *connection)
{
	pthread_mutex_lock(&share->lock);
	while (!connection && share->idle_count)
		connection_close(share->idle[--share->idle_count]);
	if (connection)
		share->idle[share->idle_count++] = connection;
	share->busy_count--;
	pthread_cond_signal(&share->returned);
	pthread_mutex_unlock(&share->lock);
}

/* One call and its attempts. Starts as { share }. */
struct operation {
	struct share *share;
	struct connection *connection;
	struct http_retry retry;
};

static bool retry_later(struct operation *operation, struct error *err)
{
	const struct share_url *url = operation->share->mount.url;

	if (operation->connection)
		connection_close(TAKE(operation->connection));
	give_back(operation->share, NULL);
	if (is_denial(err))
		error_hint(err,
			   "the server judges by uid %llu, and most treat root as nobody: add ?uid=N&gid=N of a user "
			   "who may read it%s",
			   (unsigned long long)(url->uid == NFS_UNSET ? getuid() : url->uid),
			   geteuid() ? "; without root, the export must also be `insecure`" : "");
	operation->retry.client = operation->share->context->http;
	return http_retry_wait(&operation->retry, NULL, err);
}

/* True when the call should be made, on errand->connection. Called again only after that has failed. */
static bool attempt(struct operation *operation, struct error *err)
{
	if (operation->connection && !retry_later(operation, err))
		return false;
	while (!(operation->connection = borrow(operation->share, err)))
		if (!retry_later(operation, err))
			return false;
	return true;
}

static void operation_release(struct operation *operation)
{
	if (operation->connection)
		give_back(operation->share, operation->connection);
}

bool share_stat(struct share *share, const char *path, struct nfs_status *status, struct error *err)
{
	SCOPED(operation) operation = { .share = share };
	bool done = false;

	while (!done && attempt(&operation, err))
		done = connection_stat(operation.connection, path, status, err);
	return done;
}

char *share_read_link(struct share *share, const char *path, size_t size, struct error *err)
{
	SCOPED(operation) operation = { .share = share };
	char *target = NULL;

	while (!target && attempt(&operation, err))
		target = connection_read_link(operation.connection, path, size, err);
	return target;
}

bool share_read(struct share *share, const char *path, struct nfs_piece *piece, struct error *err)
{
	SCOPED(operation) operation = { .share = share };
	bool done = false;

	while (!done && attempt(&operation, err))
		done = connection_read(operation.connection, path, piece, err);
	return done;
}

struct nfsdir *share_list(struct share *share, const char *path, struct error *err)
{
	SCOPED(operation) operation = { .share = share };
	struct nfsdir *dir = NULL;

	while (!dir && attempt(&operation, err))
		dir = connection_list(operation.connection, path, err);
	return dir;
}
