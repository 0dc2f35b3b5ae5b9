/*
 * A stored layer is one that databake wrote, in any format, and that a build reads back. The caller owns it, and the
 * store outlives it. Any read can fail. Any thread may call.
 */
#pragma once

#include "databake/layer/layer.h"
#include "databake/oci/store.h"
#include "databake/tree/tree.h"

/* Does no I/O. Keeps the layer's listing from its first use on. */
struct stored_layer *stored_layer_open(struct store *store, const struct layer_info *layer);
/* Adds its files, symlinks and directories to the tree, with `origin` as their path. */
bool stored_layer_list(struct stored_layer *layer, struct tree *into, struct error *err);
/* Before the first read: frees the listing until it is needed again. */
void stored_layer_forget(struct stored_layer *layer);
/* A number that grows with the file's place in the layer. */
bool stored_layer_position(struct stored_layer *layer, const char *path, uint64_t *position, struct error *err);
/* Says that one thread is about to read these files in this order. Those that lie close together will share a request.
 */
void stored_layer_plan(struct stored_layer *layer, const char *const *paths, size_t count);
bool stored_layer_is_planned(struct stored_layer *layer, const char *path);
/* Before the first read: lets a tar layer that is read out of order keep its files on this disk until it is closed. */
void stored_layer_allow_scratch(struct stored_layer *layer, struct scratch *scratch);
/* The verified content of a file. In a tar layer it goes on from the reader that was closed last, if it can. */
struct reader *stored_layer_read(struct stored_layer *layer, const char *path, struct error *err);
bool stored_layer_time(struct stored_layer *layer, const char *path, uint32_t *mtime, struct error *err);
void stored_layer_close(struct stored_layer *layer);
