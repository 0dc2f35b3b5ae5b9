/*
 * --file writes the whole dataset as one filesystem file. Layers are only batches here, which pass through one packer
 * in a fixed order, so one thread at a time may call.
 *
 * The file gets its name only when it is finished. Closing it before then removes it.
 */
#pragma once

#include "resources.h"
#include "stack.h"

struct file_output;

/* Adds the files that it writes to `own_paths`, so that no source lists them. NULL on failure. */
struct file_output *file_output_open(const struct settings *settings, const struct resources *resources,
				     struct strings *own_paths, struct error *err);
/* Packs the content of a layer's members. */
bool file_output_add(struct file_output *file, struct layer *layer, struct error *err);
/* Writes the directories of what is visible in the stack, names the file, and gives its size. */
bool file_output_finish(struct file_output *file, const struct stack *stack, uint64_t *size, struct error *err);
void file_output_close(struct file_output *file);
