#include "orphan_links.h"

#include <string.h>

#include "databake/tree/path.h"

/* The names stay out of memory, as a filter may drop millions. */
struct dropped {
	struct name_hash {
		uint8_t bytes[16];
	} name;
	uint64_t member;
};

static struct hash_key key_of(const void *context, const void *item)
{
	(void)context;
	return HASH_KEY(((const struct dropped *)item)->name);
}

static struct name_hash hash_of(const char *name)
{
	AUTO_FREE char *clean = string_copy(name);
	struct name_hash hash;

	path_clean(clean, &(struct error){ 0 });
	memcpy(&hash, digest_of(clean, strlen(clean)).bytes, sizeof(hash));
	return hash;
}

static struct dropped *find(const struct orphan_links *links, struct name_hash name)
{
	return links->dropped.count ? hash_table_find(&links->dropped, HASH_KEY(name)) : NULL;
}

static void note(struct orphan_links *links, const char *name, uint64_t member)
{
	const struct dropped fresh = { hash_of(name), member };
	struct dropped *known = find(links, fresh.name);

	if (!links->dropped.item_size)
		links->dropped = HASH_TABLE(struct dropped, key_of, NULL);
	if (known)
		*known = fresh;
	else
		hash_table_add(&links->dropped, &fresh);
}

void orphan_links_note_dropped(struct orphan_links *links, const struct member *member, uint64_t number)
{
	const struct dropped *target = member->hard_link ? find(links, hash_of(member->hard_link)) : NULL;

	if (member->entry.type != ENTRY_DIR && (target || !member->hard_link))
		note(links, member->entry.origin, target ? target->member : number);
}

bool orphan_links_add(struct orphan_links *links, const char *name, const char *target, size_t noted_at)
{
	const struct dropped *dropped = find(links, hash_of(target));

	if (!dropped)
		return false;
	LIST_PUSH(links, ((struct orphan){ dropped->member, noted_at, string_copy(name) }));
	note(links, name, links->items[links->count - 1].member);
	return true;
}

static int by_member(const void *left, const void *right)
{
	const struct orphan *a = left, *b = right;

	return a->member != b->member ? (a->member > b->member) - (a->member < b->member) : strcmp(a->name, b->name);
}

void orphan_links_sort(struct orphan_links *links)
{
	qsort(links->items, links->count, sizeof(*links->items), by_member);
}

void orphan_links_release(struct orphan_links *links)
{
	for (size_t i = 0; i < links->count; i++)
		free(links->items[i].name);
	free(links->items);
	hash_table_release(&links->dropped);
	*links = (struct orphan_links){ 0 };
}
