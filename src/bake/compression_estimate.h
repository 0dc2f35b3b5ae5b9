/*
 * Estimates from small samples how well an uncompressed build would compress, in order to suggest --compress. Nothing
 * here can fail. Any thread may add samples, each with a sampler of its own.
 */
#pragma once

#include "databake/base/report.h"

#include <stddef.h>

struct compression_estimate;

/* The state of sampling one run of bytes. Starts zeroed. */
struct compression_sampler {
	uint64_t until_next;
	double share; /* compressed size over original size, of the last sample */
};

struct compression_estimate *compression_estimate_open(void);
void compression_estimate_sample(struct compression_estimate *estimate, struct compression_sampler *sampler,
				 const void *data, size_t size);
/* Suggests --compress, but only if the data would shrink by half. */
void compression_estimate_advise(const struct compression_estimate *estimate, bool is_stored_twice,
				 struct report *report);
void compression_estimate_close(struct compression_estimate *estimate);
