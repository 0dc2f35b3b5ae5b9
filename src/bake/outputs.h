/*
 * An output is a file or directory that a checkout holds once its data has been fetched: one that DVC tracks, or a Git
 * submodule. This reads the files that name outputs: *.dvc, dvc.lock, dvc.yaml and .gitmodules. The list owns its
 * strings.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "databake/base/buffer.h"

#define OUTPUTS_FILE_LIMIT (32 * MiB)

enum output_kind {
	OUTPUT_DVC_FILE,
	OUTPUT_DVC_DIR,
	OUTPUT_SUBMODULE,
	OUTPUT_SUBDATASET, /* a submodule of DataLad's */
};

struct output {
	enum output_kind kind;
	const char *pointer;     /* the clean name of the file that names it */
	const char *wdir, *path; /* as they are written there */
	const char *stage;       /* in a dvc.lock */
	uint64_t files;          /* that a directory of DVC's holds, or 0 if it does not say */
	uint64_t size;           /* in bytes, or 0 if it does not say */
};

/* Starts zeroed; one thread at a time. */
struct outputs {
	struct output *items;
	size_t count, capacity;
	json_t *pipelines; /* by the name of a dvc.lock: the stages of the dvc.yaml beside it */
	struct arena arena;
};

/* Whether a file of this name is one to read. */
bool outputs_may_be_in(const char *name);
/* Adds the outputs that the file names. A file that cannot be parsed names none, and is no error. */
void outputs_read(struct outputs *outputs, const char *name, const struct buffer *content);
/*
 * Once all files are read: the output's clean name in the source, which the caller frees. NULL if it lies outside, or
 * is not one that a pull fetches.
 */
char *outputs_locate(const struct outputs *outputs, const struct output *output);
void outputs_release(struct outputs *outputs);
