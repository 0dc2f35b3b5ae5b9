#include "sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/io/file.h"

#define ACCEPT_PAUSE_MICROSECONDS 100000

/* A socket's path has about a hundred bytes, so it goes through a descriptor of the directory. */
static struct sockaddr_un address_in(int dir, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dir, name);
	return address;
}

/* The mode of a socket that is not yet bound becomes that of its file. */
int socket_listen(const char *dir, const char *name, uid_t owner, struct error *err)
{
	AUTO_FD int parent = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = address_in(parent, name);
	int fd = parent < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0 && (unlinkat(parent, name, 0) == 0 || errno == ENOENT) && fchmod(fd, 0600) == 0 &&
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(fd, SOMAXCONN) == 0 &&
	    fchownat(parent, name, owner, (gid_t)-1, AT_SYMLINK_NOFOLLOW) == 0)
		return fd;
	error_errno(err, "listen at %s/%s", dir, name);
	file_release(&fd);
	return -1;
}

int socket_connect(const char *dir, const char *name, struct error *err)
{
	AUTO_FD int parent = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = address_in(parent, name);
	int fd = parent < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	error_errno(err, "connect to %s/%s", dir, name);
	file_release(&fd);
	return -1;
}

static int listen_on(const struct addrinfo *info)
{
	int fd = socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) == 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
	    bind(fd, info->ai_addr, info->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	file_release(&fd);
	return -1;
}

int socket_listen_tcp(const char *address, struct error *err)
{
	const char *colon = strrchr(address, ':');
	size_t length = colon ? (size_t)(colon - address) : 0, bracket = length >= 2 && *address == '[';
	AUTO_FREE char *host = string_copy_n(address + bracket, length - 2 * bracket);
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	struct addrinfo *info;
	int status = colon ? getaddrinfo(*host ? host : NULL, colon + 1, &hints, &info) : EAI_SERVICE;

	if (status != 0) {
		error_of_kind(err, ERROR_USAGE, "%s is not a HOST:PORT to listen on: %s", address,
			      gai_strerror(status));
		return -1;
	}
	int fd = listen_on(info);

	if (fd < 0)
		error_errno(err, "listen on %s", address);
	freeaddrinfo(info);
	return fd;
}

void socket_set_timeout(int fd, int option, unsigned seconds)
{
	setsockopt(fd, SOL_SOCKET, option, &(struct timeval){ .tv_sec = seconds }, sizeof(struct timeval));
}

struct server {
	int listener;
	connection_handler *handle;
	void *context;
	struct budget threads;
	struct pool *pool;
};

static bool serve_connection(void *context, void *item, struct error *err)
{
	const struct server *server = context;
	AUTO_FREE int *fd = item;

	(void)err;
	server->handle(server->context, *fd);
	close(*fd);
	return true;
}

static void *keep_accepting(void *argument)
{
	struct server *server = argument;

	while (!cancel_requested()) {
		int *fd = NEW(int);

		*fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
		if (*fd >= 0 && pool_submit_now(server->pool, fd))
			continue;
		if (*fd < 0)
			usleep(ACCEPT_PAUSE_MICROSECONDS);
		file_release(fd);
		free(fd);
	}
	return NULL;
}

bool socket_serve(int listener, unsigned limit, connection_handler *handle, void *context, struct error *err)
{
	if (listener < 0)
		return false;
	struct server *server = NEW(struct server);
	pthread_t thread;

	*server = (struct server){ listener, handle, context, { limit, 1 } };
	server->pool = pool_start_within(&server->threads, limit, serve_connection, server);
	return thread_start(&thread, keep_accepting, server, err);
}
