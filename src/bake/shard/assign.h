/*
 * Divides weighted parts among layer jobs or shards. The result depends on the weights alone, so every shard computes
 * the same one.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The positions, heaviest first, and equals in their own order. The caller frees them. */
size_t *assign_order(const uint64_t *weights, size_t count);
/* Sets owners[i] for each weight. No two shards' sums then differ by more than the largest weight. */
void assign_to_shards(const uint64_t *weights, size_t count, unsigned shards, unsigned *owners);
