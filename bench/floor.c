/*
 * floor DIR PORT: the least that any build must do. On every core, it reads each file, hashes it once and sends it
 * to the sink. It writes no headers or metadata, keeps no order, and would not notice a file that changes.
 */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <dirent.h>
#include <fcntl.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "serve.h"

#define PIECE (256 << 10)
/* A chunk's size in eight digits, and a line end. */
#define LEAD 10

struct work {
	int root, port;
	char **paths;
	size_t count, capacity;
	atomic_size_t next;
};

struct upload {
	int fd;
	SHA256_CTX hash;
	size_t filled;
	char chunk[LEAD + PIECE + 2];
};

static void require(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static void list(struct work *work, const char *dir)
{
	DIR *names = fdopendir(openat(work->root, dir, O_RDONLY | O_DIRECTORY));

	require(names, dir);
	for (const struct dirent *item; (item = readdir(names));) {
		char *path;

		if (item->d_name[0] == '.')
			continue;
		require(asprintf(&path, "%s/%s", dir, item->d_name) > 0, "list");
		if (item->d_type == DT_DIR) {
			list(work, path);
			free(path);
			continue;
		}
		if (work->count == work->capacity) {
			work->capacity = 2 * work->capacity + 1;
			work->paths = reallocarray(work->paths, work->capacity, sizeof(*work->paths));
			require(work->paths, "list");
		}
		work->paths[work->count++] = path;
	}
	closedir(names);
}

/* An empty chunk ends the request. */
static void send_chunk(struct upload *upload)
{
	char lead[LEAD + 1];

	SHA256_Update(&upload->hash, upload->chunk + LEAD, upload->filled);
	snprintf(lead, sizeof(lead), "%08x\r\n", (unsigned)upload->filled);
	memcpy(upload->chunk, lead, LEAD);
	upload->chunk[LEAD + upload->filled] = '\r';
	upload->chunk[LEAD + upload->filled + 1] = '\n';
	require(send_all(upload->fd, upload->chunk, LEAD + upload->filled + 2), "send");
	upload->filled = 0;
}

static void send_file(struct upload *upload, int root, const char *path)
{
	int fd = openat(root, path, O_RDONLY | O_NOATIME);

	require(fd >= 0, path);
	for (;;) {
		ssize_t got = read(fd, upload->chunk + LEAD + upload->filled, PIECE - upload->filled);

		require(got >= 0, path);
		upload->filled += (size_t)got;
		if (upload->filled < PIECE)
			break;
		send_chunk(upload);
	}
	close(fd);
}

static void *send_files(void *context)
{
	static const char request[] = "PATCH /v2/bench/blobs/uploads/1 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
	struct work *work = context;
	struct upload upload = { connect_loopback(work->port) };

	require(upload.fd >= 0 && send_all(upload.fd, request, strlen(request)), "connect");
	SHA256_Init(&upload.hash);
	for (size_t i; (i = work->next++) < work->count;)
		send_file(&upload, work->root, work->paths[i]);
	if (upload.filled)
		send_chunk(&upload);
	send_chunk(&upload);
	require(read(upload.fd, upload.chunk, PIECE) > 0, "receive");
	close(upload.fd);
	return NULL;
}

int main(int count, char **arguments)
{
	static struct work work;
	pthread_t threads[CPU_SETSIZE];
	cpu_set_t cores;

	if (count != 3 || !parse_positive(arguments[2])) {
		fputs("usage: floor DIR PORT\n", stderr);
		return 2;
	}
	work.root = open(arguments[1], O_RDONLY | O_DIRECTORY);
	work.port = parse_positive(arguments[2]);
	list(&work, ".");
	require(sched_getaffinity(0, sizeof(cores), &cores) == 0, "count the cores");
	int jobs = CPU_COUNT(&cores);

	for (int i = 0; i < jobs; i++)
		require(pthread_create(&threads[i], NULL, send_files, &work) == 0, "start a thread");
	for (int i = 0; i < jobs; i++)
		pthread_join(threads[i], NULL);
	return EXIT_SUCCESS;
}
