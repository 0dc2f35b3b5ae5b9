/* A layer's files as its job reads them: fetched ahead, counted, and perhaps shown to a packer on their way. */
#pragma once

#include "layer.h"
#include "times.h"

/* Starts as { resources, layer }, with a packer if there is one. */
struct content {
	const struct resources *resources;
	struct layer *layer;
	struct packer *packer;
	uint32_t next_file;  /* the packer's number for the next one */
	struct sha256 *hash; /* may be NULL; also sees the bytes */

	struct times times;
	struct prefetch_run *run;
	uint64_t read, shown; /* of this pass, and the most that progress has counted */
	struct compression_sampler sampler;
	bool samples;
};

/* Before each pass over the layer. */
void content_rewind(struct content *content);
/* For a tar, after times_prepare(). */
content_opener content_open;
/* Reads a file to its end for the packer's sake alone. */
bool content_pack(struct content *content, const struct entry *file, struct error *err);
/* Counts the whole layer as done. */
void content_skip(struct content *content);
/* After each pass. */
void content_pause(struct content *content);
void content_release(struct content *content);
