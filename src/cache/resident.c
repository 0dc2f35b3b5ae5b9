#include "resident.h"

#include "databake/layer/check.h"

#define CHAIN_BITS 14
#define SPARE_MOST 512

static const size_t shelf_limits[SHELVES] = { 32 * MiB, 64 * MiB, 8 * MiB };

struct shelf_list {
	struct item *oldest, *newest;
	size_t bytes;
};

struct resident {
	pthread_mutex_t lock;
	struct item *chains[1 << CHAIN_BITS];
	struct shelf_list shelves[SHELVES];
	/* Buffers of the usual size go round here: malloc would keep a heap of them for each thread. */
	char *spares[SPARE_MOST];
	size_t spare_count;
};

struct resident *resident_new(void)
{
	struct resident *set = NEW(struct resident);

	pthread_mutex_init(&set->lock, NULL);
	return set;
}

static struct item **link_to(struct resident *set, uint64_t key)
{
	struct item **link = &set->chains[key * 0x9e3779b97f4a7c15ULL >> (64 - CHAIN_BITS)];

	while (*link && (*link)->key != key)
		link = &(*link)->chain;
	return link;
}

static void shelve(struct resident *set, struct item *item)
{
	struct shelf_list *shelf = &set->shelves[item->shelf];

	item->older = shelf->newest;
	item->newer = NULL;
	*(shelf->newest ? &shelf->newest->newer : &shelf->oldest) = item;
	shelf->newest = item;
	shelf->bytes += item->size + sizeof(*item);
}

static void unshelve(struct shelf_list *shelf, const struct item *item)
{
	*(item == shelf->oldest ? &shelf->oldest : &item->older->newer) = item->newer;
	*(item == shelf->newest ? &shelf->newest : &item->newer->older) = item->older;
	shelf->bytes -= item->size + sizeof(*item);
}

static void free_if_unused(struct resident *set, struct item *item)
{
	if (item->holders || item->findable)
		return;
	if (item->size == (size_t)CHECK_CHUNK && set->spare_count < SPARE_MOST)
		set->spares[set->spare_count++] = item->data;
	else
		free(item->data);
	pthread_cond_destroy(&item->settled);
	free(item->failure);
	free(item);
}

static void forget(struct resident *set, struct item *item)
{
	*link_to(set, item->key) = item->chain;
	item->findable = false;
}

static void trim(struct resident *set, struct shelf_list *shelf, size_t limit)
{
	while (shelf->oldest && shelf->bytes > limit) {
		struct item *item = shelf->oldest;

		unshelve(shelf, item);
		forget(set, item);
		free_if_unused(set, item);
	}
}

void resident_free(struct resident *set)
{
	for (size_t i = 0; i < SHELVES; i++)
		trim(set, &set->shelves[i], 0);
	while (set->spare_count)
		free(set->spares[--set->spare_count]);
	pthread_mutex_destroy(&set->lock);
	free(set);
}

static struct item *take(struct resident *set, uint64_t key, bool only_new, bool *claimed)
{
	pthread_mutex_lock(&set->lock);
	struct item **link = link_to(set, key), *item = only_new ? NULL : *link;

	*claimed = !*link;
	if (*claimed) {
		item = *link = NEW(struct item);
		item->key = key;
		item->findable = true;
		pthread_cond_init(&item->settled, NULL);
	}
	if (item)
		item->holders++;
	pthread_mutex_unlock(&set->lock);
	return item;
}

struct item *resident_take(struct resident *set, uint64_t key, bool *claimed)
{
	return take(set, key, false, claimed);
}

struct item *resident_claim(struct resident *set, uint64_t key)
{
	bool claimed;

	return take(set, key, true, &claimed);
}

void resident_allocate(struct resident *set, struct item *item, size_t size)
{
	if (item->data)
		return;
	pthread_mutex_lock(&set->lock);
	item->size = size;
	if (size == (size_t)CHECK_CHUNK && set->spare_count)
		item->data = set->spares[--set->spare_count];
	pthread_mutex_unlock(&set->lock);
	if (!item->data)
		item->data = memory_resize(NULL, 1, size);
}

void resident_publish(struct resident *set, struct item *const *items, size_t count, enum shelf shelf)
{
	pthread_mutex_lock(&set->lock);
	for (size_t i = 0; i < count; i++) {
		items[i]->state = ITEM_READY;
		items[i]->shelf = shelf;
		items[i]->unread = items[i]->size;
		shelve(set, items[i]);
	}
	trim(set, &set->shelves[shelf], shelf_limits[shelf]);
	pthread_mutex_unlock(&set->lock);
	for (size_t i = 0; i < count; i++)
		pthread_cond_broadcast(&items[i]->settled);
}

void resident_fail(struct resident *set, struct item *item, const struct error *err)
{
	pthread_mutex_lock(&set->lock);
	item->state = ITEM_FAILED;
	item->failure = NEW(struct error);
	*item->failure = *err;
	forget(set, item);
	pthread_cond_broadcast(&item->settled);
	pthread_mutex_unlock(&set->lock);
}

bool resident_wait(struct resident *set, struct item *item, struct error *err)
{
	pthread_mutex_lock(&set->lock);
	while (item->state == ITEM_CLAIMED)
		pthread_cond_wait(&item->settled, &set->lock);
	pthread_mutex_unlock(&set->lock);
	if (item->failure)
		*err = *item->failure;
	return !item->failure;
}

size_t resident_release(struct resident *set, struct item *item, size_t bytes_read)
{
	pthread_mutex_lock(&set->lock);
	size_t first_read = MIN(bytes_read, item->unread), missed = bytes_read && item->fetched ? first_read : 0;

	item->unread -= first_read;
	if (bytes_read && item->findable) {
		unshelve(&set->shelves[item->shelf], item);
		if (item->shelf == SHELF_UNREAD && !item->unread)
			item->shelf = SHELF_SPENT;
		shelve(set, item);
	}
	item->holders--;
	free_if_unused(set, item);
	trim(set, &set->shelves[SHELF_SPENT], shelf_limits[SHELF_SPENT]);
	pthread_mutex_unlock(&set->lock);
	return missed;
}
