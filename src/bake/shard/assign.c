#include "assign.h"

#include "databake/base/memory.h"

struct part {
	uint64_t weight;
	size_t position;
};

static int heaviest_first(const void *a, const void *b)
{
	const struct part *left = a, *right = b;

	if (left->weight != right->weight)
		return left->weight < right->weight ? 1 : -1;
	return (left->position > right->position) - (left->position < right->position);
}

size_t *assign_order(const uint64_t *weights, size_t count)
{
	AUTO_FREE struct part *parts = memory_zeroed(count, sizeof(*parts));
	size_t *order = memory_zeroed(count, sizeof(*order));

	for (size_t i = 0; i < count; i++)
		parts[i] = (struct part){ weights[i], i };
	qsort(parts, count, sizeof(*parts), heaviest_first);
	for (size_t i = 0; i < count; i++)
		order[i] = parts[i].position;
	return order;
}

void assign_to_shards(const uint64_t *weights, size_t count, unsigned shards, unsigned *owners)
{
	AUTO_FREE size_t *order = assign_order(weights, count);
	AUTO_FREE uint64_t *loads = memory_zeroed(shards, sizeof(*loads));

	for (size_t i = 0; i < count; i++) {
		unsigned lightest = 0;

		for (unsigned shard = 1; shard < shards; shard++)
			if (loads[shard] < loads[lightest])
				lightest = shard;
		loads[lightest] += weights[order[i]];
		owners[order[i]] = lightest;
	}
}
