#include "connection.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/rand.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <nfsc/libnfs.h>

#include <nfsc/libnfs-raw.h>

#include "databake/base/cancel.h"
#include "databake/base/digest.h"
#include "databake/base/text.h"

#define POLL_MILLISECONDS 100
#define READ_LIMIT MiB
/* The strictest servers take 16 operations in a request, and a path needs a few beside one for each part. */
#define DEEP_PARTS 12
/* This is far beyond our own stall timeout. Newer releases abort when told to have no timeout. */
#define LIBRARY_TIMEOUT_MILLISECONDS (24 * 3600 * 1000)

/* The numbers that both versions of the protocol give to types. */
enum {
	TYPE_FILE = 1,
	TYPE_DIR = 2,
	TYPE_LINK = 5,
};

enum reply {
	REPLY_NONE,
	REPLY_HANDLE,
	REPLY_STATUS,
	REPLY_BYTES,
	REPLY_TARGET,
};

/* The call under way. It lies in the connection because closing that still answers it. */
struct call {
	enum reply reply;
	void *into;
	size_t capacity;
	bool done;
	int result;
	char problem[512];
};

struct connection {
	struct nfs_context *nfs;
	unsigned version;
	double stall_seconds;
	struct call call;
	struct nfsfh *file; /* that a failed read has left open */
};

static struct nfs_status status_of(uint32_t mode, uint64_t size, const uint64_t times[4])
{
	uint64_t evidence[] = { size, times[0], times[1], times[2], times[3] };

	return (struct nfs_status){
		mode, size, { (time_t)times[2], (long)times[3] }, hash64(evidence, sizeof(evidence))
	};
}

static void take_reply(struct call *call, void *data)
{
	const struct nfs_stat_64 *status = data;

	if (call->reply == REPLY_HANDLE)
		*(void **)call->into = data;
	if (call->reply == REPLY_STATUS)
		*(struct nfs_status *)call->into = status_of(status->nfs_mode, status->nfs_size,
							     (uint64_t[]){ status->nfs_mtime, status->nfs_mtime_nsec,
									   status->nfs_ctime, status->nfs_ctime_nsec });
	/* Over version 4, libnfs 4 does not end the target with a NUL. */
	if (call->reply == REPLY_TARGET)
		*(char **)call->into = string_copy_n(data, strnlen(data, call->capacity));
	if (call->reply == REPLY_BYTES && call->result > 0)
		memcpy(call->into, data, MIN((size_t)call->result, call->capacity));
}

static void answer(int result, struct nfs_context *nfs, void *data, void *context)
{
	struct call *call = context;

	if (call->done)
		return;
	call->done = true;
	call->result = result;
	if (result >= 0) {
		take_reply(call, data);
		return;
	}
	/* The reason for a failure beneath NFS is only in `data`. For other failures that may be a structure. */
	const char *problem = result == -EFAULT && data ? data : nfs_get_error(nfs);

	size_t length = problem ? strlen(problem) : 0;

	/* The reason follows the path, however long that is. */
	snprintf(call->problem, sizeof(call->problem), "%s",
		 length ? problem + length - MIN(length, sizeof(call->problem) - 1) : "");
}

static struct call *expect(struct connection *connection, enum reply reply, void *into, size_t capacity)
{
	connection->call = (struct call){ .reply = reply, .into = into, .capacity = capacity };
	return &connection->call;
}

static bool lost(const char *problem, struct error *err)
{
	return error_of_kind(err, ERROR_TRANSIENT, "%s", problem && *problem ? problem : "the connection was lost");
}

/* libnfs would report only that the socket hung up. */
static bool socket_failed(struct nfs_context *nfs, const struct pollfd *watched, struct error *err)
{
	int cause = 0;

	getsockopt(watched->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof(cause) });
	nfs_service(nfs, watched->revents);
	return lost(cause ? strerror(cause) : NULL, err);
}

static bool wait_for_answer(struct connection *connection, struct error *err)
{
	for (double heard = clock_seconds(); !connection->call.done;) {
		struct pollfd watched = { nfs_get_fd(connection->nfs), (short)nfs_which_events(connection->nfs), 0 };

		if (!cancel_check(err))
			return false;
		if (clock_seconds() - heard > connection->stall_seconds)
			return error_of_kind(err, ERROR_TRANSIENT, "no answer for %g seconds",
					     connection->stall_seconds);
		if (poll(&watched, 1, POLL_MILLISECONDS) <= 0)
			continue;
		if (watched.revents & POLLERR)
			return socket_failed(connection->nfs, &watched, err);
		if (watched.revents & POLLIN)
			heard = clock_seconds();
		if (nfs_service(connection->nfs, watched.revents) < 0 && !connection->call.done)
			return lost(nfs_get_error(connection->nfs), err);
	}
	return true;
}

/* `started` is what the libnfs call returned. */
static bool finish(struct connection *connection, int started, struct error *err)
{
	struct call *call = &connection->call;
	bool answered = started < 0 ? lost(nfs_get_error(connection->nfs), err) : wait_for_answer(connection, err);

	call->done = true;
	if (!answered || call->result >= 0)
		return answered;
	/*
	 * libnfs tells only in words of a high port that RPC has turned away and, in release 6, of an unreadable file.
	 */
	bool denied = strstr(call->problem, "not accepted by the server") || strstr(call->problem, "ACCESS denied");

	errno = denied ? EACCES : -call->result;
	if (errno != ENOENT && errno != EACCES && errno != EPERM && errno != ENOTDIR && errno != EISDIR &&
	    errno != ENAMETOOLONG && errno != EINVAL && errno != ELOOP)
		return lost(call->problem, err);
	return error_errno(err, "the server says");
}

/* Under version 4, libnfs looks up all of a path in one request, and servers limit the length of those. */
static bool finish_lookup(struct connection *connection, const char *path, int started, struct error *err)
{
	const struct call *call = &connection->call;
	unsigned parts = 1;

	if (finish(connection, started, err))
		return true;
	for (const char *c = path; *c; c++)
		parts += *c == '/';
	if (connection->version != 4 || err->kind != ERROR_TRANSIENT || parts < DEEP_PARTS)
		return false;
	if (strstr(call->problem, "NFS4ERR_RESOURCE"))
		error_set(err, "a path of %u parts is more than this server takes under version 4", parts);
	/* libnfs cuts a long message before the reason, which may then be a passing one. */
	else if (strlen(call->problem) < sizeof(call->problem) - 1 || strstr(call->problem, "NFS4ERR_"))
		return false;
	return error_hint(err, "add ?version=3 to the URL, which takes paths of any depth, or mount the export");
}

/* A version 4 server drops the open files of a client when another takes its name, as libnfs's contexts would. */
static void name_client(struct nfs_context *nfs)
{
	unsigned char random[16] = { 0 };
	char name[sizeof("databake ") + 2 * sizeof(random)] = "databake ";

	RAND_bytes(random, sizeof(random));
	text_to_hex(name + strlen(name), random, sizeof(random));
	nfs4_set_client_name(nfs, name);
}

static void configure(struct nfs_context *nfs, const struct nfs_mount *mount)
{
	const struct share_url *url = mount->url;
	/* libnfs 4 takes ports only from a URL. */
	AUTO_FREE char *ports = string_format("nfs://server/export?nfsport=%d&mountport=%d",
					      url->port == NFS_UNSET ? 0 : (int)url->port,
					      url->mount_port == NFS_UNSET ? 0 : (int)url->mount_port);
	struct nfs_url *parsed = nfs_parse_url_dir(nfs, ports);

	if (parsed)
		nfs_destroy_url(parsed);
	nfs_set_version(nfs, (int)mount->version);
	nfs_set_autoreconnect(nfs, 0);
	nfs_set_dircache(nfs, 0);
	nfs_set_timeout(nfs, LIBRARY_TIMEOUT_MILLISECONDS);
#ifdef LIBNFS_API_V2
	nfs_set_retrans(nfs, 0);
#endif
	if (url->uid != NFS_UNSET)
		nfs_set_uid(nfs, (int)url->uid);
	if (url->gid != NFS_UNSET)
		nfs_set_gid(nfs, (int)url->gid);
	if (mount->version == 4)
		name_client(nfs);
}

struct connection *connection_open(const struct nfs_mount *mount, struct error *err)
{
	AUTO(connection) *connection = NEW(struct connection);

	connection->nfs = nfs_init_context();
	connection->version = mount->version;
	connection->stall_seconds = mount->stall_seconds;
	if (!connection->nfs) {
		error_set(err, "libnfs could not start");
		return NULL;
	}
	configure(connection->nfs, mount);

	struct call *call = expect(connection, REPLY_NONE, NULL, 0);

	if (!finish(connection, nfs_mount_async(connection->nfs, mount->url->host, mount->top, answer, call), err))
		return NULL;
	return TAKE(connection);
}

void connection_close(struct connection *connection)
{
	/* Only a close frees a file's handle, and no read may still be under way when it does. */
	if (connection->file) {
		rpc_disconnect(nfs_get_rpc_context(connection->nfs), "closed");
		nfs_close_async(connection->nfs, connection->file, answer, &connection->call);
	}
	if (connection->nfs)
		nfs_destroy_context(connection->nfs);
	free(connection);
}

bool connection_stat(struct connection *connection, const char *path, struct nfs_status *status, struct error *err)
{
	AUTO_FREE char *absolute = string_format("/%s", path);
	struct call *call = expect(connection, REPLY_STATUS, status, 0);

	return finish_lookup(connection, path, nfs_lstat64_async(connection->nfs, absolute, answer, call), err);
}

char *connection_read_link(struct connection *connection, const char *path, size_t size, struct error *err)
{
	AUTO_FREE char *absolute = string_format("/%s", path);
	char *target = NULL;
	struct call *call = expect(connection, REPLY_TARGET, &target, size ? size : SIZE_MAX);

	finish_lookup(connection, path, nfs_readlink_async(connection->nfs, absolute, answer, call), err);
	return target;
}

static int start_read(struct connection *connection, void *data, size_t size, uint64_t offset)
{
#ifdef LIBNFS_API_V2
	return nfs_pread_async(connection->nfs, connection->file, data, size, offset, answer,
			       expect(connection, REPLY_NONE, NULL, 0));
#else
	return nfs_pread_async(connection->nfs, connection->file, offset, size, answer,
			       expect(connection, REPLY_BYTES, data, size));
#endif
}

static bool read_open_file(struct connection *connection, struct nfs_piece *piece, struct error *err)
{
	size_t done = 0;

	while (done < piece->size) {
		size_t wanted = MIN(piece->size - done, READ_LIMIT);

		if (!finish(connection,
			    start_read(connection, (char *)piece->data + done, wanted, piece->offset + done), err))
			return false;
		if (connection->call.result == 0)
			break;
		done += MIN((size_t)connection->call.result, wanted);
	}
	struct call *call = expect(connection, REPLY_STATUS, &piece->after, 0);

	if (!finish(connection, nfs_fstat64_async(connection->nfs, connection->file, answer, call), err))
		return false;
	piece->size = done;
	return true;
}

bool connection_read(struct connection *connection, const char *path, struct nfs_piece *piece, struct error *err)
{
	AUTO_FREE char *absolute = string_format("/%s", path);
	struct call *call = expect(connection, REPLY_HANDLE, &connection->file, 0);

	if (!finish_lookup(connection, path, nfs_open_async(connection->nfs, absolute, O_RDONLY, answer, call), err) ||
	    !read_open_file(connection, piece, err))
		return false;
	call = expect(connection, REPLY_NONE, NULL, 0);
	return finish(connection, nfs_close_async(connection->nfs, TAKE(connection->file), answer, call), err);
}

struct nfsdir *connection_list(struct connection *connection, const char *path, struct error *err)
{
	AUTO_FREE char *absolute = string_format("/%s", path);
	struct nfsdir *dir = NULL;
	struct call *call = expect(connection, REPLY_HANDLE, &dir, 0);

	finish_lookup(connection, path, nfs_opendir_async(connection->nfs, absolute, answer, call), err);
	return dir;
}

const char *nfsdir_next(struct nfsdir *dir, struct nfs_status *status)
{
	const struct nfsdirent *item;

	do
		item = nfs_readdir(NULL, dir);
	while (item && (strcmp(item->name, ".") == 0 || strcmp(item->name, "..") == 0));
	if (!item)
		return NULL;

	uint32_t type = item->type == TYPE_FILE   ? S_IFREG
			: item->type == TYPE_DIR  ? S_IFDIR
			: item->type == TYPE_LINK ? S_IFLNK
			: item->type              ? S_IFIFO
						  : 0;

	*status = status_of(type | (item->mode & ~S_IFMT), item->size,
			    (uint64_t[]){ item->mtime.tv_sec, item->mtime_nsec, item->ctime.tv_sec, item->ctime_nsec });
	return item->name;
}

void nfsdir_close(struct nfsdir *dir)
{
	nfs_closedir(NULL, dir);
}
