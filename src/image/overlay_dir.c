#include "overlay_dir.h"

#include <inttypes.h>
#include <string.h>

#include "databake/base/text.h"
#include "lookup.h"

static struct dir *dir_new(const struct image *image, struct dir *parent, const char *path)
{
	size_t most = parent ? parent->part_count : image->layer_count, count = 0;
	AUTO_FREE uint32_t *layers = memory_zeroed(most + 1, sizeof(*layers));

	for (size_t i = 0; i < most; i++) {
		layers[count] = parent ? parent->parts[i].layer : most - 1 - i;
		count += layer_may_affect(&image->layers[layers[count]], path);
	}
	size_t size = sizeof(struct dir) + count * sizeof(struct dir_part);
	struct dir *dir = memory_zeroed(1, size + strlen(path) + 1);

	dir->parent = parent;
	dir->path = memcpy((char *)dir + size, path, strlen(path) + 1);
	dir->part_count = count;
	for (size_t i = 0; i < count; i++)
		dir->parts[i].layer = layers[i];
	return dir;
}

static size_t dir_bytes(const struct dir *dir)
{
	return sizeof(*dir) + dir->part_count * sizeof(*dir->parts) + strlen(dir->path);
}

static struct hash_key number_of(const void *context, const void *item)
{
	(void)context;
	return HASH_KEY((*(struct dir *const *)item)->number);
}

void dir_table_init(struct dir_table *table, const struct image *image, struct budget *bytes)
{
	*table = (struct dir_table){ .root = dir_new(image, NULL, ""),
				     .dirs = HASH_TABLE(struct dir *, number_of, NULL),
				     .bytes = { bytes } };
	table->root->number = OVERLAY_ROOT;
	pthread_mutex_init(&table->lock, NULL);
}

void dir_table_release(struct dir_table *table)
{
	struct dir **dir;

	for (size_t at = 0; (dir = hash_table_next(&table->dirs, &at));)
		free(*dir);
	hash_table_release(&table->dirs);
	budget_return(&table->bytes, table->bytes.held);
	free(table->root);
	pthread_mutex_destroy(&table->lock);
}

static struct dir *find(const struct dir_table *table, uint64_t number)
{
	struct dir **found = hash_table_find(&table->dirs, HASH_KEY(number));

	return found ? *found : NULL;
}

struct dir *dir_table_get(struct dir_table *table, uint64_t number, struct error *err)
{
	if (number == OVERLAY_ROOT)
		return table->root;
	pthread_mutex_lock(&table->lock);
	struct dir *dir = find(table, number);

	pthread_mutex_unlock(&table->lock);
	if (!dir)
		error_set(err, "no directory has the number %" PRIu64, number);
	return dir;
}

/* NULL past the budget. */
static struct dir *add(struct dir_table *table, struct dir *dir, uint64_t number)
{
	if (!budget_take(&table->bytes, dir_bytes(dir))) {
		free(dir);
		return NULL;
	}
	dir->number = number;
	dir->parent->holds++;
	hash_table_add(&table->dirs, &dir);
	return dir;
}

uint64_t dir_table_hold(struct dir_table *table, const struct image *image, struct dir *parent, const char *path,
			struct error *err)
{
	uint64_t number = DIR_BIT | hash64(path, strlen(path)) % DIR_BIT;
	struct dir *dir;

	pthread_mutex_lock(&table->lock);
	/* Of two paths with one hash, the later takes the next number. */
	while ((dir = find(table, number)) && strcmp(dir->path, path) != 0)
		number = DIR_BIT | (number + 1) % DIR_BIT;
	if (dir || (dir = add(table, dir_new(image, parent, path), number)))
		dir->holds++;
	pthread_mutex_unlock(&table->lock);
	if (dir)
		return number;
	error_set(err, "the directories in use take more than %s of memory",
		  text_of_size(table->bytes.budget->limit).text);
	error_hint(err, "build the image with fewer layers, or use `databake pull --extract`");
	return 0;
}

void dir_table_forget(struct dir_table *table, uint64_t number, uint64_t times)
{
	pthread_mutex_lock(&table->lock);
	for (struct dir *dir; (dir = find(table, number)); times = 1) {
		dir->holds -= MIN(times, dir->holds);
		if (dir->holds)
			break;
		hash_table_remove(&table->dirs, HASH_KEY(number));
		budget_return(&table->bytes, dir_bytes(dir));
		number = dir->parent->number;
		free(dir);
	}
	pthread_mutex_unlock(&table->lock);
}
