/*
 * A layout is a store in a local directory, in the OCI image layout format. layout.c manages the directory and its
 * blobs, and layout_index.c manages index.json.
 */
#pragma once

#include <pthread.h>

#include "backend.h"

struct layout {
	struct store store;
	char *blobs, *index, *marker; /* paths */

	pthread_mutex_t lock; /* for all that follows */
	int in_use;           /* the directory, with a shared lock, once we write to it; else -1 */
	bool made_dir, made_layout;
	struct strings unsynced; /* paths of blobs that may not have reached the disk */
};

/* Makes the layout unless it is there. */
bool layout_prepare(struct store *self, struct error *err);
/* Sets the error for a directory that has no index.json. */
bool layout_is_absent(const struct layout *layout, struct error *err);
char *layout_blob_path(const struct layout *layout, const struct digest *digest);
/* Waits until every blob that this store has written or found is on disk. */
bool layout_sync(struct layout *layout, struct error *err);
bool layout_sync_path(const char *path, struct error *err);
/* A descriptor that keeps other writers of index.json out until it is closed, or -1. */
int layout_lock(const struct layout *layout, struct error *err);

bool layout_get_manifest(struct store *self, const char *name, struct document *manifest, struct error *err);
bool layout_put_manifest(struct store *self, const char *tag, const struct document *manifest, struct error *err);
void layout_remove(struct store *self, struct removal *removals, size_t count);
bool layout_referrers(struct store *self, const struct digest *subject, json_t *found, struct error *err);
bool layout_list_tags(struct store *self, struct strings *tags, struct error *err);
