/*
 * Reads the files of one layer for its job. They are prefetched, counted for the progress display and, if there is a
 * packer, written to that as they are read. Each pass over the layer starts with a rewind and ends with a pause. Only
 * the layer's job may call.
 */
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
	uint64_t read, shown; /* bytes read in this pass, and bytes that the progress display has counted */
	struct compression_sampler sampler;
	bool samples;
};

/* Before each pass over the layer. */
void content_rewind(struct content *content);
/* Opens a file for the layer writer. times_prepare() must have been called. */
content_opener content_open;
/* Reads a file only to give it to the packer. */
bool content_pack(struct content *content, const struct entry *file, struct error *err);
/* Counts the whole layer as done. */
void content_skip(struct content *content);
/* After each pass. */
void content_pause(struct content *content);
void content_release(struct content *content);
