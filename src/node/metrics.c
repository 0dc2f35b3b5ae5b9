/* The mounter's metrics, in Prometheus's text format. */
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "databake/base/text.h"
#include "databake/io/file.h"
#include "mounter.h"
#include "sockets.h"

#define ENDED_IMAGES 256
#define REQUEST_LIMIT (8 * KiB)
#define REQUEST_SECONDS 5

enum metric {
	METRIC_HITS,
	METRIC_MISSES,
	METRIC_FETCHED,
	METRIC_REQUESTS,
	METRIC_WAIT,
	METRIC_ERRORS,
	METRIC_VOLUMES, /* It is the first of the gauges. */
	METRIC_CACHED,
	METRICS
};

static const struct {
	const char *name, *help;
} metrics[METRICS] = {
	{ "cache_hit_bytes_total", "File data that was read without waiting for the registry." },
	{ "cache_miss_bytes_total", "File data that had to be fetched for a read." },
	{ "fetched_bytes_total", "Bytes from the registry and its mirrors." },
	{ "requests_total", "Requests for ranges." },
	{ "wait_seconds_total", "Time that reads have waited for the registry, summed over all of them." },
	{ "read_errors_total", "Requests of the kernel that were answered with an error." },
	{ "volumes", "Volumes that have the image." },
	{ "cache_bytes", "Disk that the image takes in the cache, roughly." },
};

/* `sums` has an array of the metrics for each image. */
static void add(json_t *sums, const struct served *served, bool with_gauges)
{
	const char *image = text_field(served->record.body, "reference");
	struct cache_counters counters = mount_counters(served->mount);
	const uint64_t values[METRICS] = {
		counters.hit_bytes,
		counters.miss_bytes,
		counters.fetched_bytes,
		counters.requests,
		counters.wait_microseconds,
		mount_failures(served->mount),
		with_gauges ? json_object_size(json_object_get(served->record.body, "logins")) : 0,
		with_gauges ? served->content.size + mount_cached_bytes(served->mount) : 0,
	};
	json_t *sum = json_array();

	for (size_t i = 0; i < METRICS; i++) {
		json_int_t before = json_integer_value(json_array_get(json_object_get(sums, image), i));

		/* Two mounts of one image share what is cached. */
		json_array_append_new(sum, json_integer((i == METRIC_CACHED ? 0 : before) + (json_int_t)values[i]));
	}
	json_object_del(sums, image);
	json_object_set_new(sums, image, sum);
}

void metrics_keep(struct mounter *mounter, const struct served *served)
{
	json_t *sums = mounter->ended_counts;

	add(sums, served, false);
	if (json_object_size(sums) > ENDED_IMAGES)
		json_object_del(sums, json_object_iter_key(json_object_iter(sums)));
}

static void add_heading(struct buffer *out, const char *name, const char *help, bool is_gauge)
{
	buffer_format(out, "# HELP databake_%s %s\n# TYPE databake_%s %s\n", name, help, name,
		      is_gauge ? "gauge" : "counter");
}

/* A reference has no character that a label would have to escape. */
static void add_images(struct buffer *out, json_t *sums)
{
	const char *image;
	json_t *sum;

	for (size_t i = 0; i < METRICS; i++) {
		add_heading(out, metrics[i].name, metrics[i].help, i >= METRIC_VOLUMES);
		json_object_foreach(sums, image, sum)
		{
			double value = (double)json_integer_value(json_array_get(sum, i));

			buffer_format(out, "databake_%s{image=\"%s\"} %.*f\n", metrics[i].name, image,
				      i == METRIC_WAIT ? 6 : 0, i == METRIC_WAIT ? value / 1e6 : value);
		}
	}
}

static void describe(struct mounter *mounter, struct buffer *out)
{
	struct cache_usage usage;

	pthread_mutex_lock(&mounter->lock);
	AUTO_JSON json_t *sums = json_deep_copy(mounter->ended_counts);

	for (const struct served *served = mounter->served; served; served = served->next)
		add(sums, served, true);
	pthread_mutex_unlock(&mounter->lock);
	add_images(out, sums);
	if (!cache_measure(cache_dir(mounter->cache), &usage, &(struct error){ 0 }))
		return;
	add_heading(out, "cache_used_bytes", "Disk that the whole cache takes.", true);
	buffer_format(out, "databake_cache_used_bytes %" PRIu64 "\n", usage.used_bytes);
	add_heading(out, "cache_limit_bytes", "The most that it may take.", true);
	buffer_format(out, "databake_cache_limit_bytes %" PRIu64 "\n", usage.size);
}

void metrics_serve(void *context, int fd)
{
	double deadline = clock_seconds() + REQUEST_SECONDS;
	char request[REQUEST_LIMIT] = "";
	SCOPED(buffer) body = { 0 };

	socket_set_timeout(fd, SO_RCVTIMEO, REQUEST_SECONDS);
	socket_set_timeout(fd, SO_SNDTIMEO, REQUEST_SECONDS);
	for (size_t size = 0; !strstr(request, "\r\n\r\n");) {
		ssize_t got = recv(fd, request + size, sizeof(request) - 1 - size, 0);

		if (got <= 0 || clock_seconds() > deadline)
			return;
		size += (size_t)got;
	}
	if (text_after(request, "GET /metrics ") || text_after(request, "GET /metrics?"))
		describe(context, &body);
	AUTO_FREE char *reply = string_format("HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4\r\n"
					      "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
					      body.size ? "200 OK" : "404 Not Found", body.size, buffer_text(&body));

	file_write_all(fd, reply, strlen(reply), &(struct error){ 0 });
}
