/* Estimates, from small samples, what compression would make of an uncompressed build. Any thread may call. */
#pragma once

#include "databake/base/report.h"

#include <stddef.h>

struct compression_estimate;

/* One for each run of bytes. Starts zeroed. */
struct compression_sampler {
	uint64_t until_next;
	double share; /* that the last sample kept */
};

struct compression_estimate *compression_estimate_open(void);
void compression_estimate_sample(struct compression_estimate *estimate, struct compression_sampler *sampler,
				 const void *data, size_t size);
/* Speaks only if the data would shrink by half. */
void compression_estimate_advise(const struct compression_estimate *estimate, struct report *report);
void compression_estimate_close(struct compression_estimate *estimate);
