#include "cut.h"

#include <string.h>

#include "databake/layer/layer_writer.h"

#define MIN_WEIGHT (4 * KiB)
#define PACKING_GRAIN 16

struct cutter {
	/* Sums over the entries before each position. */
	uint64_t *weights, *costs;
	uint32_t *hashes;
	uint64_t max_size;
};

void cuts_release(struct cuts *cuts)
{
	free(cuts->items);
	*cuts = (struct cuts){ 0 };
}

uint64_t cut_weight(const struct entry *entry)
{
	return MAX(entry->size, MIN_WEIGHT);
}

uint64_t cut_weight_of_all(const struct entries *entries)
{
	uint64_t weight = 0;

	for (size_t i = 0; i < entries->count; i++)
		weight += cut_weight(entries->items[i]);
	return weight;
}

void weights_release(struct weights *weights)
{
	free(weights->items);
	*weights = (struct weights){ 0 };
}

static bool fits(const struct cutter *cutter, size_t start, size_t end, uint64_t size)
{
	return cutter->weights[end] - cutter->weights[start] <= size &&
	       cutter->costs[end] - cutter->costs[start] + LAYER_BASE_COST <= cutter->max_size;
}

static void split(const struct cutter *cutter, size_t start, size_t end, uint64_t size, struct cuts *cuts)
{
	while (end - start > 1 && !fits(cutter, start, end, size)) {
		size_t lowest = start + 1;

		for (size_t i = lowest; i < end; i++)
			if (cutter->hashes[i] < cutter->hashes[lowest])
				lowest = i;
		split(cutter, start, lowest, size, cuts);
		start = lowest;
	}
	LIST_PUSH(cuts, end);
}

static void split_all(const struct cutter *cutter, size_t count, uint64_t size, struct cuts *cuts)
{
	cuts->count = 0;
	cuts->size = size;
	split(cutter, 0, count, size, cuts);
}

/*
 * Splitting leaves layers about half full. If even the maximum size gives too many layers that way, this fills them
 * instead, at the cost of less stable cuts.
 */
static void pack(const struct cutter *cutter, size_t count, struct cuts *cuts)
{
	size_t start = 0, kept = 0;

	split_all(cutter, count, cutter->max_size / PACKING_GRAIN, cuts);
	for (size_t i = 0; i < cuts->count; i++) {
		if (i + 1 < cuts->count && fits(cutter, start, cuts->items[i + 1], cutter->max_size))
			continue;
		start = cuts->items[i];
		cuts->items[kept++] = start;
	}
	cuts->count = kept;
	cuts->size = cutter->max_size;
}

void cut_sorted(const struct entries *sorted, const struct cut_rule *rule, struct cuts *cuts)
{
	size_t count = sorted->count;
	AUTO_FREE uint64_t *weights = memory_zeroed(count + 1, sizeof(*weights));
	AUTO_FREE uint64_t *costs = memory_zeroed(count + 1, sizeof(*costs));
	AUTO_FREE uint32_t *hashes = memory_zeroed(count, sizeof(*hashes));
	struct cutter cutter = { weights, costs, hashes, rule->max_size };
	uint64_t heaviest = 0;

	if (!count)
		return;
	for (size_t i = 0; i < count; i++) {
		const struct entry *entry = sorted->items[i];

		weights[i + 1] = weights[i] + cut_weight(entry);
		heaviest = MAX(heaviest, cut_weight(entry));
		costs[i + 1] = costs[i] + layer_member_cost(entry);
		hashes[i] = (uint32_t)(hash64(entry->path, strlen(entry->path)) >> 32);
	}
	if (rule->size) {
		split_all(&cutter, count, rule->size, cuts);
		return;
	}
	for (uint64_t size = MIN_LAYER_SIZE;; size *= 2) {
		/* A size at which even full layers would be too many is not worth a pass. */
		if (weights[count] / MAX(size, heaviest) <= rule->budget) {
			split_all(&cutter, count, size, cuts);
			if (cuts->count <= rule->budget)
				return;
		}
		if (size >= rule->max_size)
			break;
	}
	pack(&cutter, count, cuts);
}

uint64_t cut_stream_size(uint64_t first_size, size_t layers_before)
{
	/*
	 * The size doubles after 16 layers, after 32, and then after every 8, so the first 3 GiB need little scratch.
	 */
	size_t doublings = layers_before < 32 ? layers_before / 16 : layers_before / 8 - 2;

	return first_size << MIN(doublings, 16);
}
