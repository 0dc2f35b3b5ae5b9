/* Where layers end. It depends on paths and sizes alone. */
#pragma once

#include "databake/tree/tree.h"

/* What most runtimes can mount. */
#define LAYER_BUDGET 120
#define MIN_LAYER_SIZE (64 * MiB)

struct cut_rule {
	uint64_t size; /* 0: the least power of two, from MIN_LAYER_SIZE, that keeps within the budget */
	uint64_t max_size;
	unsigned budget;
};

/* The position after each layer's last entry. */
struct cuts {
	size_t *items;
	size_t count, capacity;
	uint64_t size; /* that was used */
};
void cuts_release(struct cuts *cuts);

/* What an entry counts towards a layer's size. */
uint64_t cut_weight(const struct entry *entry);
uint64_t cut_weight_of_all(const struct entries *entries);

struct weights {
	uint64_t *items;
	size_t count, capacity;
};
void weights_release(struct weights *weights);

/* Cuts a sorted list, so that adding or removing an entry moves only the cuts beside it. */
void cut_sorted(const struct entries *sorted, const struct cut_rule *rule, struct cuts *cuts);
/* The size of a stream's layer, which grows with the number of layers before it since the total is not known. */
uint64_t cut_stream_size(uint64_t first_size, size_t layers_before);
