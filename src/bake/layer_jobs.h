/*
 * The worker threads that get layers into the targets. Each job takes one layer: it reuses or makes the blob, stores it
 * in the first target, and copies it to the others.
 *
 * All that is passed to the start must outlive the finish, and so must every queued layer. Between those two calls, any
 * thread may call. The first job that fails cancels the build, which ends every wait with ERROR_CANCELLED.
 */
#pragma once

#include "file_output.h"
#include "reuse/reuse.h"

struct layer_jobs;

/* `file` is the output of --file, or NULL. With it, the jobs run one at a time, in order. */
struct layer_jobs *layer_jobs_start(const struct settings *settings, const struct resources *resources,
				    const struct targets *targets, struct reuse *reuse, struct file_output *file);
/* Adds these layers to the count. Fails if the image then has too many, or if a file is too large. */
bool layer_jobs_admit(struct layer_jobs *jobs, struct layer *const *layers, size_t count, struct error *err);
/* For layers that have been admitted. Does not wait for them. */
void layer_jobs_queue(struct layer_jobs *jobs, struct layer *const *layers, size_t count);
/* Admits and queues the stack's layers from `first` up. */
bool layer_jobs_submit(struct layer_jobs *jobs, struct stack *stack, size_t first, struct error *err);
/* Gives the layer a spool. First waits until fewer than --jobs layers have one, and the scratch disk has space. */
bool layer_jobs_open_spool(struct layer_jobs *jobs, struct layer *layer, uint64_t expected, struct error *err);
/* Waits until all of the stack's layers are done. */
bool layer_jobs_wait(struct layer_jobs *jobs, const struct stack *stack, struct error *err);
/*
 * `ok` and *err say how the caller's own work went. Cancels the build unless `ok`, waits for the jobs, and ends the
 * threads. The result is the failure of either, and a job's error replaces the cancellation that it caused.
 */
bool layer_jobs_finish(struct layer_jobs *jobs, bool ok, struct error *err);
/* How many layers have been admitted. */
size_t layer_jobs_count(const struct layer_jobs *jobs);
void layer_jobs_close(struct layer_jobs *jobs);
