/* Estimates, from small samples, what compression would make of an uncompressed build. Any thread may call. */
#pragma once

#include "databake/base/report.h"

#include <stddef.h>

struct shrink;

/* One for each run of bytes. Starts zeroed. */
struct shrink_sampler {
	uint64_t until_next;
	double share; /* that the last sample kept */
};

struct shrink *shrink_open(void);
void shrink_sample(struct shrink *shrink, struct shrink_sampler *sampler, const void *data, size_t size);
/* Speaks only if the data would shrink by half. */
void shrink_advise(const struct shrink *shrink, struct report *report);
void shrink_close(struct shrink *shrink);
