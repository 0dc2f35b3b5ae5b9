#include "overlay_folder.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/text.h"
#include "lookup.h"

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

static struct hash_key number_of(const void *context, const void *item)
{
	(void)context;
	return HASH_KEY((*(struct folder *const *)item)->number);
}

void folder_table_init(struct folder_table *table, const struct image *image, struct budget *bytes)
{
	*table = (struct folder_table){ .root = folder_new(image, NULL, ""),
					.folders = HASH_TABLE(struct folder *, number_of, NULL),
					.bytes = { bytes } };
	table->root->number = OVERLAY_ROOT;
	pthread_mutex_init(&table->lock, NULL);
}

void folder_table_release(struct folder_table *table)
{
	struct folder **folder;

	for (size_t at = 0; (folder = hash_table_next(&table->folders, &at));)
		free(*folder);
	hash_table_release(&table->folders);
	budget_return(&table->bytes, table->bytes.held);
	free(table->root);
	pthread_mutex_destroy(&table->lock);
}

static struct folder *find(const struct folder_table *table, uint64_t number)
{
	struct folder **found = hash_table_find(&table->folders, HASH_KEY(number));

	return found ? *found : NULL;
}

struct folder *folder_table_get(struct folder_table *table, uint64_t number, struct error *err)
{
	if (number == OVERLAY_ROOT)
		return table->root;
	pthread_mutex_lock(&table->lock);
	struct folder *folder = find(table, number);

	pthread_mutex_unlock(&table->lock);
	if (!folder)
		error_set(err, "no folder has the number %" PRIu64, number);
	return folder;
}

/* NULL past the budget. */
static struct folder *add(struct folder_table *table, struct folder *folder, uint64_t number)
{
	if (!budget_take(&table->bytes, folder_bytes(folder))) {
		free(folder);
		return NULL;
	}
	folder->number = number;
	folder->parent->holds++;
	hash_table_add(&table->folders, &folder);
	return folder;
}

uint64_t folder_table_hold(struct folder_table *table, const struct image *image, struct folder *parent,
			   const char *path, struct error *err)
{
	uint64_t number = FOLDER_BIT | hash64(path, strlen(path)) % FOLDER_BIT;
	struct folder *folder;

	pthread_mutex_lock(&table->lock);
	/* Of two paths with one hash, the later takes the next number. */
	while ((folder = find(table, number)) && strcmp(folder->path, path) != 0)
		number = FOLDER_BIT | (number + 1) % FOLDER_BIT;
	if (folder || (folder = add(table, folder_new(image, parent, path), number)))
		folder->holds++;
	pthread_mutex_unlock(&table->lock);
	if (folder)
		return number;
	error_set(err, "the folders in use take more than %s of memory", text_of_size(table->bytes.budget->limit).text);
	error_hint(err, "build the image with fewer layers, or use `databake pull --extract`");
	return 0;
}

void folder_table_forget(struct folder_table *table, uint64_t number, uint64_t times)
{
	pthread_mutex_lock(&table->lock);
	for (struct folder *folder; (folder = find(table, number)); times = 1) {
		folder->holds -= MIN(times, folder->holds);
		if (folder->holds)
			break;
		hash_table_remove(&table->folders, HASH_KEY(number));
		budget_return(&table->bytes, folder_bytes(folder));
		number = folder->parent->number;
		free(folder);
	}
	pthread_mutex_unlock(&table->lock);
}
