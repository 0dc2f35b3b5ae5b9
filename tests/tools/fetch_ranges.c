/*
 * fetch_ranges HOST/REPO DIGEST SIZE RANGE_SIZE THREADS OUTPUT
 *
 * Copies a blob by ranges, trusting ./ca.pem. The first is fetched with a blocking call. With THREADS of 0 all others
 * start at once in the background, and those that fail there are fetched with blocking calls afterwards. Prints how
 * many arrived in the background.
 */
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/io/file.h"
#include "databake/net/http.h"
#include "databake/oci/store.h"

struct piece {
	struct store_range range;
	struct iovec halves[2];
	uint64_t progress;
	bool arrived;
};

static struct store *store;
static struct descriptor blob;
static struct piece *pieces;
static uint64_t range_size;
static char *content;
static sem_t ended;

static uint64_t length_at(uint64_t offset)
{
	return MIN(range_size, blob.size - offset);
}

static bool fetch(void *context, size_t index, struct error *err)
{
	uint64_t offset = index * range_size;

	(void)context;
	if (pieces[index].arrived)
		return true;
	AUTO(reader) *reader = store_read_range(store, &blob, offset, length_at(offset),
						clock_seconds() + store_retry_timeout(store), err);

	return pieces[index].arrived = reader && reader_exactly(reader, content + offset, length_at(offset), err);
}

static void on_progress(struct store_range *range, uint64_t size)
{
	((struct piece *)range)->progress = size;
}

static void on_done(struct store_range *range, const struct error *failure)
{
	struct piece *piece = (struct piece *)range;

	piece->arrived = !failure && piece->progress == length_at(range->offset);
	if (failure)
		fprintf(stderr, "%s\n", failure->message);
	sem_post(&ended);
}

static size_t fetch_in_background(size_t count)
{
	size_t started = 0, arrived = 0;

	sem_init(&ended, 0, 0);
	for (size_t i = 1; i < count; i++) {
		uint64_t offset = i * range_size, length = length_at(offset), half = length / 2;

		pieces[i] =
			(struct piece){ { &blob, offset, pieces[i].halves, 2, on_progress, on_done },
					{ { content + offset, half }, { content + offset + half, length - half } } };
		started += store_start_range(store, &pieces[i].range);
	}
	while (started)
		started -= sem_wait(&ended) == 0;
	for (size_t i = 1; i < count; i++)
		arrived += pieces[i].arrived;
	return arrived;
}

static bool run(char **arguments, struct error *err)
{
	AUTO(environment) *environment = environment_open((const char *const *)environ);
	AUTO(http_client) *http = http_client_open(
		&(struct http_options){ access("ca.pem", F_OK) == 0 ? "ca.pem" : NULL, .environment = environment },
		err);
	SCOPED(reference) reference = { 0 };
	unsigned threads = (unsigned)strtoul(arguments[5], NULL, 10);

	if (!http || !reference_parse(&reference, arguments[1], err))
		return false;
	digest_parse(&blob.digest, arguments[2]);
	blob.size = strtoull(arguments[3], NULL, 10);
	range_size = strtoull(arguments[4], NULL, 10);

	size_t count = (blob.size + range_size - 1) / range_size;
	AUTO(store) *owned = store =
		store_open(&reference, &(struct store_options){ .http = http, .environment = environment }, err);

	content = memory_zeroed(1, blob.size);
	pieces = memory_zeroed(count, sizeof(*pieces));
	if (!owned || !fetch(NULL, 0, err))
		return false;
	printf("%zu\n", threads ? 0 : fetch_in_background(count));
	return pool_each(MAX(threads, 1), count, fetch, NULL, err) &&
	       file_replace(arguments[6], content, blob.size, 0644, err);
}

int main(int count, char **arguments)
{
	struct error err = { .message = "wrong arguments" };

	if (count == 7 && run(arguments, &err))
		return 0;
	fprintf(stderr, "%s\n", err.message);
	return 1;
}
