/* The parts of a layer that are cached, and how each is verified. */
#include <string.h>

#include "databake/base/endian.h"
#include "private.h"

/* One request for the states of 64 MiB. */
#define PAGE_GROUP 16

uint64_t part_key(const struct lazy_layer *layer, enum part part, uint64_t index)
{
	return (uint64_t)layer->number << 42 | (uint64_t)part << 40 | index;
}

uint64_t part_tag(const struct lazy_layer *layer, enum part part, uint64_t index)
{
	struct {
		uint8_t identity[16];
		le64 group;
	} name;

	memcpy(name.identity, layer->identity.bytes, sizeof(name.identity));
	LE_SET(name.group, index / INDEX_GROUP * 4 + part);
	return hash64(&name, sizeof(name)) ^ index % INDEX_GROUP;
}

struct extent part_extent(const struct lazy_layer *layer, enum part part, uint64_t index)
{
	const struct check_table *table = &layer->table;

	if (part == PART_CHUNK)
		return (struct extent){ index * table->chunk, check_table_chunk_size(table, index) };
	if (part == PART_PAGE)
		return (struct extent){ table->covered + index * CHECK_PAGE, check_table_page_size(table, index) };
	return (struct extent){ table->covered + table->layout.root_offset, table->layout.root_size };
}

bool part_is_metadata(const struct lazy_layer *layer, enum part part, uint64_t index)
{
	/* The first chunk has the superblock. */
	return part != PART_CHUNK || index == 0 || (index + 1) * layer->table.chunk > layer->data_end;
}

static bool get_root(const struct want *for_whom, struct error *err)
{
	struct lazy_layer *layer = for_whom->layer;
	struct want want = { layer, PART_ROOT, 0, 0, 1, for_whom->urgency, for_whom->until };
	struct item *root, *none = NULL;

	if (layer->root)
		return true;
	if (!(root = cache_obtain(&want, err)))
		return false;
	if (!atomic_compare_exchange_strong(&layer->root, &none, root))
		resident_release(layer->cache->resident, root, 0);
	return true;
}

bool part_get_proof(const struct want *want, uint64_t first, size_t count, struct digest *states, struct error *err)
{
	struct lazy_layer *layer = want->layer;

	if (want->part != PART_ROOT && !get_root(want, err))
		return false;
	for (size_t done = 0, step; want->part == PART_CHUNK && done <= count; done += step) {
		uint64_t number = (first + done) / STATES_PER_PAGE, group = number - number % PAGE_GROUP;
		size_t within = (first + done) % STATES_PER_PAGE;
		struct want of_page = {
			layer,         PART_PAGE,  number, group, MIN(group + PAGE_GROUP, layer->table.layout.pages),
			want->urgency, want->until
		};
		struct item *page = cache_obtain(&of_page, err);

		if (!page)
			return false;
		step = MIN(count + 1 - done, STATES_PER_PAGE - within);
		memcpy(states + done, page->data + within * DIGEST_SIZE, step * DIGEST_SIZE);
		resident_release(layer->cache->resident, page, step * DIGEST_SIZE);
	}
	return true;
}

bool part_verify(const struct lazy_layer *layer, enum part part, uint64_t index, const void *data,
		 const struct digest states[2], struct error *err)
{
	const struct item *root = layer->root;

	if (part == PART_CHUNK)
		return check_table_verify(&layer->table, index, data, states, err);
	if (part == PART_PAGE)
		return check_table_verify_page(&layer->table, root->data, index, data, err);
	return check_table_verify_root(&layer->table, data, err);
}
