/*
 * mount_host CACHE_DIR CACHE_SIZE FD...
 *
 * Holds many lazy mounts in one process. Each descriptor is a socket with a thread of its own, which answers these
 * lines with one line each:
 *
 *   open NUMBER IMAGE USER PASSWORD   mounts at the directory NUMBER: "ok", or the error
 *   close NUMBER                      the bytes that the mount has served
 *   heap                              closes the idle connections, so no mount may be open: the bytes allocated
 */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "databake/base/pool.h"
#include "databake/mount/mount.h"
#include "databake/net/http.h"

#define SLOTS 100

struct slot {
	struct store *store;
	struct image *image;
	struct mount *mount;
	struct store_credentials *credentials;
};

struct host {
	char **sockets;
	struct report report;
	struct http_client *http;
	struct mount_cache *cache;
	pthread_rwlock_t http_lock;
	struct slot slots[SLOTS]; /* Each is used through one socket only. */
};

static void say(struct report *report, enum report_level level, const char *line)
{
	(void)report;
	if (level == REPORT_WARNING)
		fprintf(stderr, "%s\n", line);
}

static void close_slot(struct slot *slot)
{
	if (slot->mount)
		mount_close(TAKE(slot->mount));
	if (slot->image)
		image_close(TAKE(slot->image));
	if (slot->store)
		store_close(TAKE(slot->store));
	if (slot->credentials)
		store_credentials_close(TAKE(slot->credentials));
}

static bool open_slot(struct host *host, struct slot *slot, const char *dir, const char *name, struct error *err)
{
	struct store_options store = { .report = &host->report, .http = host->http, .credentials = slot->credentials };
	struct mount_options mount = { .dir = dir, .lazy = true, .report = &host->report };
	SCOPED(reference) reference = { 0 };
	struct image *ranged;

	if (reference_parse(&reference, name, err) && (slot->store = store_open(&reference, &store, err)) &&
	    (slot->image = image_open(slot->store, reference.tag, err)) && image_by_ranges(slot->image, &ranged, err) &&
	    (slot->mount = mount_start(host->cache, ranged, &mount, err)))
		return true;
	close_slot(slot);
	return false;
}

static void answer(struct host *host, const char *line, int socket)
{
	struct slot *slot = &host->slots[strtoul(line + strcspn(line, " "), NULL, 10) % SLOTS];
	bool heap = strcmp(line, "heap\n") == 0;
	struct error err;
	char dir[16], name[256], user[64], password[64];

	(heap ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&host->http_lock);
	if (sscanf(line, "open %15s %255s %63s %63s", dir, name, user, password) == 4) {
		slot->credentials = store_credentials_open();
		store_credentials_set_password(slot->credentials, user, password);
		dprintf(socket, "%s\n", open_slot(host, slot, dir, name, &err) ? "ok" : err.message);
	} else if (heap) {
		http_client_close(host->http);
		host->http = http_client_open(&(struct http_options){ .report = &host->report }, &err);
		dprintf(socket, "%zu\n", mallinfo2().uordblks + mallinfo2().hblkhd);
	} else {
		struct cache_counters counters = mount_counters(slot->mount);

		close_slot(slot);
		dprintf(socket, "%ju\n", (uintmax_t)(counters.hit_bytes + counters.miss_bytes));
	}
	pthread_rwlock_unlock(&host->http_lock);
}

static bool serve(void *context, size_t index, struct error *err)
{
	struct host *host = context;
	FILE *lines = fdopen((int)strtol(host->sockets[index], NULL, 10), "r");
	char line[1024];

	if (!lines)
		return error_errno(err, "open a socket");
	while (fgets(line, sizeof(line), lines))
		answer(host, line, fileno(lines));
	fclose(lines);
	return true;
}

int main(int count, char **arguments)
{
	AUTO_FREE struct host *host = NEW(struct host);
	struct cache_options cache = { arguments[1], strtoull(arguments[2], NULL, 10), &host->report };
	struct error err;

	signal(SIGPIPE, SIG_IGN);
	host->sockets = arguments + 3;
	host->report.say = say;
	pthread_rwlock_init(&host->http_lock, NULL);
	if (!(host->http = http_client_open(&(struct http_options){ .report = &host->report }, &err)) ||
	    !(host->cache = mount_cache_open(&cache, &err)) || !pool_each(count - 3, count - 3, serve, host, &err)) {
		fprintf(stderr, "%s\n", err.message);
		return 1;
	}
	for (size_t i = 0; i < SLOTS; i++)
		close_slot(&host->slots[i]);
	mount_cache_close(host->cache);
	http_client_close(host->http);
	return 0;
}
