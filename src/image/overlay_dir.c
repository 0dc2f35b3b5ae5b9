#include "overlay_dir.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "databake/base/endian.h"
#include "databake/base/text.h"
#include "databake/io/file.h"
#include "databake/tree/path.h"
#include "lookup.h"

/* The directory's name follows. A later version of the program reads this too, when it takes a running mount over. */
struct journal_record {
	uint8_t number[8], parent[8], name_length[2];
};
static_assert(sizeof(struct journal_record) == 18, "a record has no padding");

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
				     .bytes = { bytes },
				     .journal = -1 };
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

static bool write_record(struct dir_table *table, const struct dir *dir, struct error *err)
{
	const char *name = path_name(dir->path);
	SCOPED(buffer) bytes = { 0 };
	struct journal_record *record = buffer_extend(&bytes, sizeof(*record));

	LE_SET(record->number, dir->number);
	LE_SET(record->parent, dir->parent->number);
	LE_SET(record->name_length, strlen(name));
	buffer_add_string(&bytes, name);
	if (!file_write_at(table->journal, bytes.data, bytes.size, table->journal_size, err))
		return error_wrap(err, "the journal of directories");
	table->journal_size += bytes.size;
	return true;
}

static struct dir *add(struct dir_table *table, struct dir *new_dir, uint64_t number, struct error *err)
{
	AUTO_FREE struct dir *dir = new_dir;

	dir->number = number;
	if (!budget_take(&table->bytes, dir_bytes(dir))) {
		error_set(err, "the directories in use take more than %s of memory",
			  text_of_size(table->bytes.budget->limit).text);
		error_hint(err, "build the image with fewer layers, or use `databake pull --extract`");
		return NULL;
	}
	if (table->journal >= 0 && !write_record(table, dir, err)) {
		budget_return(&table->bytes, dir_bytes(dir));
		return NULL;
	}
	dir->parent->holds++;
	hash_table_add(&table->dirs, &dir);
	return TAKE(dir);
}

static bool replay_record(struct dir_table *table, const struct image *image, const struct journal_record *record,
			  struct error *err)
{
	AUTO_FREE char *name = string_copy_n((const char *)(record + 1), LE_GET(record->name_length));
	struct dir *parent = dir_table_get(table, LE_GET(record->parent), err);
	AUTO_FREE char *path = parent ? path_join(parent->path, name) : NULL;

	return parent && add(table, dir_new(image, parent, path), LE_GET(record->number), err);
}

/* A writer that was killed may have left part of a record, whose number the kernel never got. */
bool dir_table_keep_journal(struct dir_table *table, const struct image *image, int fd, struct error *err)
{
	off_t end = lseek(fd, 0, SEEK_END);
	SCOPED(buffer) bytes = { 0 };
	size_t at = 0;

	if (end < 0)
		return error_errno(err, "the journal of directories");
	bool ok = file_read_at(fd, buffer_extend(&bytes, (size_t)end), (size_t)end, 0, err);

	while (ok && bytes.size - at >= sizeof(struct journal_record)) {
		const struct journal_record *record = (const void *)(bytes.data + at);
		size_t size = sizeof(*record) + LE_GET(record->name_length);

		if (bytes.size - at < size)
			break;
		ok = replay_record(table, image, record, err);
		at += size;
	}
	if (!ok || (ftruncate(fd, (off_t)at) != 0 && !error_errno(err, "truncate")))
		return error_wrap(err, "the journal of directories");
	table->journal = fd;
	table->journal_size = at;
	return true;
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
	if (dir || (dir = add(table, dir_new(image, parent, path), number, err)))
		dir->holds++;
	pthread_mutex_unlock(&table->lock);
	return dir ? number : 0;
}

void dir_table_forget(struct dir_table *table, uint64_t number, uint64_t times)
{
	/* A process that took the mount over cannot know how often the kernel holds a directory. */
	if (table->journal >= 0)
		return;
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
