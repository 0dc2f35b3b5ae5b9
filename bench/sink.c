/*
 * A loopback registry that accepts every push and keeps no blob's content, so that a benchmark times the client alone.
 * For a client that reads its push back, it keeps the manifests, and answers a range of a blob with one made-up byte.
 *
 * GET /tally answers with the bytes of blob content taken since the last such request, and the largest body among them.
 * The sink then forgets all that it was given.
 */
#include <inttypes.h>
#include <jansson.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#include "serve.h"

#define MANIFEST_LIMIT (4 << 20)
#define LINE_LIMIT 4096
#define HEADERS_LIMIT (2 * LINE_LIMIT)
#define UPLOADS "/blobs/uploads/"
#define DIGEST_HEX 64

struct tally {
	_Atomic uint64_t bytes, largest, uploads;
	pthread_mutex_t lock;
	json_t *known; /* by the last part of a path: a manifest's text, or the size of a blob or an upload */
};

struct connection {
	int fd;
	struct tally *tally;
	/* Small, because whatever lands here has been copied. */
	char buffer[LINE_LIMIT];
	size_t start, end;
};

struct request {
	char method[16], path[LINE_LIMIT];
	const char *query;
	uint64_t length;
	bool chunked, expects_continue, ranged;
};

struct body {
	char *data; /* room for MANIFEST_LIMIT bytes, or NULL to discard them */
	uint64_t size;
};

/* The next line without its ending, valid until the next read. NULL if it is too long or the client has left. */
static char *read_line(struct connection *connection)
{
	for (;;) {
		char *line = connection->buffer + connection->start;
		size_t held = connection->end - connection->start;
		char *newline = memchr(line, '\n', held);

		if (newline) {
			connection->start += newline + 1 - line;
			*(newline > line && newline[-1] == '\r' ? newline - 1 : newline) = '\0';
			return line;
		}
		if (held == LINE_LIMIT)
			return NULL;
		memmove(connection->buffer, line, held);
		ssize_t got = recv(connection->fd, connection->buffer + held, LINE_LIMIT - held, 0);
		if (got <= 0)
			return NULL;
		connection->start = 0;
		connection->end = held + got;
	}
}

static const char *header_value(const char *line, const char *name)
{
	size_t length = strlen(name);

	if (strncasecmp(line, name, length) != 0 || line[length] != ':')
		return NULL;
	return line + length + 1;
}

static void read_header(struct request *request, const char *line)
{
	const char *length = header_value(line, "Content-Length");

	if (length)
		request->length = strtoull(length, NULL, 10);
	if (header_value(line, "Transfer-Encoding"))
		request->chunked = true;
	if (header_value(line, "Range"))
		request->ranged = true;
	if (header_value(line, "Expect"))
		request->expects_continue = true;
}

static bool read_head(struct connection *connection, struct request *request)
{
	char *line = read_line(connection);

	*request = (struct request){ 0 };
	if (!line || sscanf(line, "%15s %4095s", request->method, request->path) != 2)
		return false;
	char *mark = strchr(request->path, '?');
	request->query = mark ? mark + 1 : "";
	if (mark)
		*mark = '\0';
	while ((line = read_line(connection)) && *line)
		read_header(request, line);
	return line != NULL;
}

static bool read_content(struct connection *connection, struct body *body, uint64_t size)
{
	size_t held = connection->end - connection->start, taken = held < size ? held : size;

	if (body->data && size > MANIFEST_LIMIT - body->size)
		return false;
	if (body->data)
		memcpy(body->data + body->size, connection->buffer + connection->start, taken);
	connection->start += taken;
	body->size += taken;
	for (size -= taken; size;) {
		size_t step = size < (1 << 30) ? size : (1 << 30);
		/* With MSG_TRUNC, Linux drops TCP data without copying it. */
		ssize_t got = body->data ? recv(connection->fd, body->data + body->size, step, 0)
					 : recv(connection->fd, NULL, step, MSG_TRUNC | MSG_WAITALL);

		if (got <= 0)
			return false;
		body->size += got;
		size -= got;
	}
	return true;
}

static bool read_chunks(struct connection *connection, struct body *body)
{
	char *line, *end;

	while ((line = read_line(connection))) {
		uint64_t size = strtoull(line, &end, 16);

		if (end == line)
			return false;
		if (!size)
			break;
		if (!read_content(connection, body, size) || !read_line(connection))
			return false;
	}
	while (line && *line)
		line = read_line(connection);
	return line != NULL;
}

static bool read_body(struct connection *connection, const struct request *request, struct body *body)
{
	static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";

	if (request->expects_continue && !send_all(connection->fd, go_on, strlen(go_on)))
		return false;
	return request->chunked ? read_chunks(connection, body) : read_content(connection, body, request->length);
}

static bool is_method(const struct request *request, const char *method)
{
	return strcmp(request->method, method) == 0;
}

static bool reply(struct connection *connection, const struct request *request, const char *status, const char *headers,
		  const char *body)
{
	char text[HEADERS_LIMIT + 1024];
	int size = snprintf(text, sizeof(text), "HTTP/1.1 %s\r\n%sContent-Length: %zu\r\n\r\n", status, headers,
			    strlen(body));

	return size < (int)sizeof(text) && send_all(connection->fd, text, size) &&
	       (is_method(request, "HEAD") || send_all(connection->fd, body, strlen(body)));
}

static const char *last_part(const struct request *request)
{
	return strrchr(request->path, '/') + 1;
}

/* Takes the reference to `value`. */
static void remember(struct tally *tally, const char *name, json_t *value)
{
	pthread_mutex_lock(&tally->lock);
	json_object_set_new(tally->known, name, value);
	pthread_mutex_unlock(&tally->lock);
}

/* A new reference, or NULL. */
static json_t *recall(struct tally *tally, const char *name)
{
	pthread_mutex_lock(&tally->lock);
	json_t *value = json_incref(json_object_get(tally->known, name));

	pthread_mutex_unlock(&tally->lock);
	return value;
}

static uint64_t recall_size(struct tally *tally, const char *name)
{
	json_t *value = recall(tally, name);
	uint64_t size = json_integer_value(value);

	json_decref(value);
	return size;
}

static bool reply_unknown(struct connection *connection, const struct request *request, const char *code)
{
	char body[128];

	snprintf(body, sizeof(body), "{\"errors\":[{\"code\":\"%s\",\"message\":\"the sink lacks it\"}]}", code);
	return reply(connection, request, "404 Not Found", "Content-Type: application/json\r\n", body);
}

/* Naming the subject tells the client that it need not keep a referrers tag. */
static bool accept_manifest(struct connection *connection, const struct request *request, const struct body *body)
{
	unsigned char digest[SHA256_DIGEST_LENGTH];
	char name[sizeof("sha256:") + DIGEST_HEX] = "sha256:", *hex = name + strlen(name), headers[HEADERS_LIMIT];
	json_t *manifest = json_loadb(body->data, body->size, 0, NULL);
	const char *subject = json_string_value(json_object_get(json_object_get(manifest, "subject"), "digest"));

	SHA256((const unsigned char *)body->data, body->size, digest);
	for (size_t i = 0; i < sizeof(digest); i++)
		snprintf(hex + 2 * i, 3, "%02x", digest[i]);
	remember(connection->tally, name, json_stringn(body->data, body->size));
	remember(connection->tally, last_part(request), json_stringn(body->data, body->size));
	int size = snprintf(headers, sizeof(headers), "Location: %s\r\nDocker-Content-Digest: sha256:%s\r\n",
			    request->path, hex);
	if (subject)
		snprintf(headers + size, sizeof(headers) - size, "OCI-Subject: %.200s\r\n", subject);
	json_decref(manifest);
	return reply(connection, request, "201 Created", headers, "");
}

static bool serve_manifest_put(struct connection *connection, const struct request *request)
{
	struct body body = { .data = malloc(MANIFEST_LIMIT) };
	bool ok = body.data && read_body(connection, request, &body) && accept_manifest(connection, request, &body);

	free(body.data);
	return ok;
}

static bool serve_manifest(struct connection *connection, const struct request *request)
{
	json_t *text = is_method(request, "GET") ? recall(connection->tally, last_part(request)) : NULL;
	bool ok = json_is_string(text) ? reply(connection, request, "200 OK", "", json_string_value(text))
				       : reply_unknown(connection, request, "MANIFEST_UNKNOWN");

	json_decref(text);
	return ok;
}

static bool serve_blob(struct connection *connection, const struct request *request)
{
	uint64_t size = request->ranged ? recall_size(connection->tally, last_part(request)) : 0;
	char headers[HEADERS_LIMIT];

	if (!size)
		return reply_unknown(connection, request, "BLOB_UNKNOWN");
	snprintf(headers, sizeof(headers), "Content-Range: bytes 0-0/%" PRIu64 "\r\n", size);
	return reply(connection, request, "206 Partial Content", headers, "x");
}

/* The hex digits of the query's digest, whose colon may be percent-encoded. */
static const char *claimed_digest(const struct request *request)
{
	const char *value = strstr(request->query, "digest=sha256");
	size_t length = value ? strcspn(value, "&") : 0;

	return length > DIGEST_HEX ? value + length - DIGEST_HEX : NULL;
}

static void count_body(struct tally *tally, uint64_t size)
{
	uint64_t largest = tally->largest;

	tally->bytes += size;
	while (size > largest && !atomic_compare_exchange_weak(&tally->largest, &largest, size))
		continue;
}

static bool serve_upload(struct connection *connection, const struct request *request, uint64_t size)
{
	int prefix = (int)(strstr(request->path, UPLOADS) - request->path);
	const char *hex = claimed_digest(request);
	uint64_t end = recall_size(connection->tally, last_part(request)) + size;
	char name[sizeof("sha256:") + DIGEST_HEX], headers[HEADERS_LIMIT];

	count_body(connection->tally, size);
	if (hex) {
		snprintf(name, sizeof(name), "sha256:%.64s", hex);
		remember(connection->tally, name, json_integer((json_int_t)end));
		snprintf(headers, sizeof(headers),
			 "Location: %.*s/blobs/sha256:%.64s\r\nDocker-Content-Digest: sha256:%.64s\r\n", prefix,
			 request->path, hex, hex);
		return reply(connection, request, "201 Created", headers, "");
	}
	if (is_method(request, "PATCH"))
		remember(connection->tally, last_part(request), json_integer((json_int_t)end));
	if (is_method(request, "POST"))
		snprintf(headers, sizeof(headers), "Location: %.*s" UPLOADS "%" PRIu64 "\r\nRange: 0-0\r\n", prefix,
			 request->path, ++connection->tally->uploads);
	else if (is_method(request, "PATCH"))
		snprintf(headers, sizeof(headers), "Location: %s\r\nRange: 0-%" PRIu64 "\r\n", request->path,
			 end ? end - 1 : 0);
	else
		return reply_unknown(connection, request, "BLOB_UPLOAD_UNKNOWN");
	return reply(connection, request, "202 Accepted", headers, "");
}

static bool serve_tally(struct connection *connection, const struct request *request)
{
	char body[128];

	pthread_mutex_lock(&connection->tally->lock);
	json_object_clear(connection->tally->known);
	pthread_mutex_unlock(&connection->tally->lock);
	snprintf(body, sizeof(body), "{\"bytes\":%" PRIu64 ",\"largest\":%" PRIu64 "}",
		 atomic_exchange(&connection->tally->bytes, 0), atomic_exchange(&connection->tally->largest, 0));
	return reply(connection, request, "200 OK", "Content-Type: application/json\r\n", body);
}

static bool serve_request(struct connection *connection, const struct request *request)
{
	const char *path = request->path;
	struct body body = { 0 };

	if (is_method(request, "PUT") && strstr(path, "/manifests/"))
		return serve_manifest_put(connection, request);
	if (!read_body(connection, request, &body))
		return false;
	if (is_method(request, "DELETE"))
		return reply(connection, request, strstr(path, UPLOADS) ? "204 No Content" : "202 Accepted", "", "");
	if (strstr(path, UPLOADS))
		return serve_upload(connection, request, body.size);
	if (strstr(path, "/blobs/"))
		return serve_blob(connection, request);
	if (strstr(path, "/manifests/"))
		return serve_manifest(connection, request);
	if (strstr(path, "/referrers/"))
		return reply(connection, request, "200 OK", "Content-Type: application/vnd.oci.image.index.v1+json\r\n",
			     "{\"schemaVersion\":2,\"mediaType\":\"application/vnd.oci.image.index.v1+json\","
			     "\"manifests\":[]}");
	if (strcmp(path, "/v2/") == 0)
		return reply(connection, request, "200 OK", "Content-Type: application/json\r\n", "{}");
	if (strcmp(path, "/tally") == 0)
		return serve_tally(connection, request);
	return reply_unknown(connection, request, "NAME_UNKNOWN");
}

static void handle_connection(int fd, void *tally)
{
	struct connection connection = { .fd = fd, .tally = tally };
	struct request request;

	while (read_head(&connection, &request) && serve_request(&connection, &request))
		continue;
}

int main(int argc, char **argv)
{
	struct tally tally = { .lock = PTHREAD_MUTEX_INITIALIZER, .known = json_object() };

	if (argc != 2 || !parse_positive(argv[1])) {
		fputs("usage: sink PORT\n", stderr);
		return 2;
	}
	serve(parse_positive(argv[1]), handle_connection, &tally);
	perror("sink");
	return 1;
}
