/* Seeded numbers for property tests, the same on every machine. */
#pragma once

#include "databake/base/digest.h"

static inline __attribute__((unused)) uint64_t seeded_below(uint64_t *state, uint64_t limit)
{
	++*state;
	return hash64(state, sizeof(*state)) % limit;
}
