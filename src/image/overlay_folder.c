#include "overlay_folder.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/text.h"
#include "lookup.h"

#define FIRST_BUCKETS 256

static struct folder *folder_new(const struct image *image, struct folder *parent, const char *path)
{
	size_t most = parent ? parent->part_count : image->layer_count, count = 0;
	AUTO_FREE uint32_t *layers = memory_zeroed(most + 1, sizeof(*layers));

	for (size_t i = 0; i < most; i++) {
		layers[count] = parent ? parent->parts[i].layer : most - 1 - i;
		count += layer_may_affect(&image->layers[layers[count]], path);
	}
	size_t size = sizeof(struct folder) + count * sizeof(struct folder_part);
	struct folder *folder = memory_zeroed(1, size + strlen(path) + 1);

	folder->parent = parent;
	folder->path = memcpy((char *)folder + size, path, strlen(path) + 1);
	folder->part_count = count;
	for (size_t i = 0; i < count; i++)
		folder->parts[i].layer = layers[i];
	return folder;
}

static size_t folder_bytes(const struct folder *folder)
{
	return sizeof(*folder) + folder->part_count * sizeof(*folder->parts) + strlen(folder->path);
}

void folder_table_init(struct folder_table *table, const struct image *image, uint64_t limit)
{
	*table = (struct folder_table){ .root = folder_new(image, NULL, ""),
					.bucket_count = FIRST_BUCKETS,
					.limit = limit };
	table->root->number = OVERLAY_ROOT;
	table->buckets = memory_zeroed(table->bucket_count, sizeof(*table->buckets));
	pthread_mutex_init(&table->lock, NULL);
}

void folder_table_release(struct folder_table *table)
{
	for (size_t i = 0; i < table->bucket_count; i++) {
		for (struct folder *folder = table->buckets[i], *next; folder; folder = next) {
			next = folder->next;
			free(folder);
		}
	}
	free(table->buckets);
	free(table->root);
	pthread_mutex_destroy(&table->lock);
}

/* What points at the folder, or else the end of its bucket. */
static struct folder **link_to(struct folder_table *table, uint64_t number)
{
	struct folder **link = &table->buckets[number % table->bucket_count];

	while (*link && (*link)->number != number)
		link = &(*link)->next;
	return link;
}

static void grow(struct folder_table *table)
{
	AUTO_FREE struct folder **old = table->buckets;
	size_t old_count = table->bucket_count;

	table->bucket_count *= 2;
	table->buckets = memory_zeroed(table->bucket_count, sizeof(*table->buckets));
	for (size_t i = 0; i < old_count; i++) {
		for (struct folder *folder = old[i], *next; folder; folder = next) {
			next = TAKE(folder->next);
			*link_to(table, folder->number) = folder;
		}
	}
}

struct folder *folder_table_get(struct folder_table *table, uint64_t number, struct error *err)
{
	if (number == OVERLAY_ROOT)
		return table->root;
	pthread_mutex_lock(&table->lock);
	struct folder *folder = *link_to(table, number);

	pthread_mutex_unlock(&table->lock);
	if (!folder)
		error_set(err, "no folder has the number %" PRIu64, number);
	return folder;
}

uint64_t folder_table_hold(struct folder_table *table, const struct image *image, struct folder *parent,
			   const char *path, struct error *err)
{
	uint64_t number = FOLDER_BIT | hash64(path, strlen(path)) % FOLDER_BIT;
	struct folder **link;

	pthread_mutex_lock(&table->lock);
	if (table->count >= table->bucket_count)
		grow(table);
	/* Of two paths with one hash, the later takes the next number. */
	while (*(link = link_to(table, number)) && strcmp((*link)->path, path) != 0)
		number = FOLDER_BIT | (number + 1) % FOLDER_BIT;
	if (!*link && table->bytes < table->limit) {
		*link = folder_new(image, parent, path);
		(*link)->number = number;
		parent->holds++;
		table->count++;
		table->bytes += folder_bytes(*link);
	}
	if (*link)
		(*link)->holds++;
	else
		number = 0;
	pthread_mutex_unlock(&table->lock);
	if (!number) {
		error_set(err, "the folders in use take more than %s of memory", text_of_size(table->limit).text);
		error_hint(err, "build the image with fewer layers, or use `databake pull --extract`");
	}
	return number;
}

void folder_table_forget(struct folder_table *table, uint64_t number, uint64_t times)
{
	pthread_mutex_lock(&table->lock);
	for (struct folder **link; *(link = link_to(table, number)); times = 1) {
		struct folder *folder = *link;

		folder->holds -= MIN(times, folder->holds);
		if (folder->holds)
			break;
		*link = folder->next;
		table->count--;
		table->bytes -= folder_bytes(folder);
		number = folder->parent->number;
		free(folder);
	}
	pthread_mutex_unlock(&table->lock);
}
