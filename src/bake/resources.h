/*
 * The threads, compressors and scratch space that the layer jobs of one build share. The struct owns them all but
 * `store_scratch`. Any thread may use them between the start and the release.
 */
#pragma once

#include "compression_estimate.h"
#include "databake/base/pool.h"
#include "databake/layer/hash_pairing.h"
#include "databake/source/prefetch.h"
#include "settings.h"

struct resources {
	const struct format *format;
	struct report *report;
	/* Each use has its own scratch, so that a job never waits for space that it holds itself for another use. */
	struct scratch *layer_scratch; /* for content that comes out of streams */
	struct scratch *pack_scratch;  /* for blobs on their way to a store */
	struct scratch *store_scratch; /* for blobs that are read back */
	struct prefetch *prefetch;
	struct worker_pool *workers;
	struct hash_pairing *pairing;
	struct compressor *compressor, *tar_compressor;
	struct compression_estimate *estimate;
};

/* The settings must have their final format. Fails if the scratch directory cannot be used. */
bool resources_start(struct resources *resources, const struct settings *settings, struct scratch *store_scratch,
		     struct error *err);
/* Stops prefetching, which must happen before the sources are closed: its threads keep their directories open. */
void resources_stop_prefetch(struct resources *resources);
void resources_release(struct resources *resources);
