/*
 * Decides where one layer ends and the next begins. That depends on paths and sizes alone, so every machine cuts the
 * same files alike. Nothing here can fail, and any thread may call.
 */
#pragma once

#include "databake/tree/tree.h"

/* The number of layers that most container runtimes can mount. */
#define LAYER_BUDGET 120
#define MIN_LAYER_SIZE (64 * MiB)

struct cut_rule {
	uint64_t size; /* 0 chooses the smallest power of two from MIN_LAYER_SIZE that fits the budget */
	uint64_t max_size;
	unsigned budget;
};

/* The position after each layer's last entry. */
struct cuts {
	size_t *items;
	size_t count, capacity;
	uint64_t size; /* the layer size that was used */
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
/* The size of a stream's next layer. It grows with the number of layers so far, since the total is unknown. */
uint64_t cut_stream_size(uint64_t first_size, size_t layers_before);
