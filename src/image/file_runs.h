/*
 * A run is a range of a filesystem layer that holds several uncompressed files, which one thread reads in their order
 * with one request. The runs borrow the layer and its listing. Any thread may call.
 */
#pragma once

#include "layer_reader.h"

struct file_runs *file_runs_open(struct layer_reader *layer, const struct node_list *listing, uint64_t layer_size);
void file_runs_close(struct file_runs *runs);
/* Makes runs of those files that follow each other closely. A later plan for a file replaces the earlier one. */
void file_runs_plan(struct file_runs *runs, const char *const *paths, size_t count);
bool file_runs_have(struct file_runs *runs, const char *path);
/* The verified content of a file that they have. Out of its turn, it costs a new request. */
struct reader *file_runs_read(struct file_runs *runs, const char *path, struct error *err);
