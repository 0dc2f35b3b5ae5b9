/* What earlier builds left in the targets: build records and checkpoints. Read-only once loaded. */
#pragma once

#include "../bake.h"

struct recorded_layer {
	struct store *store;
	struct layer_info info;
	struct descriptor tar_layer;
	struct digest diff_id;
	bool has_fingerprint;
	struct digest fingerprint;
	struct group_mark group;
};

/* Why a layer had to be read. */
enum miss {
	MISS_NO_VERSION,
	MISS_SAME_CONTENT,
	MISS_ARCHIVE,
	MISS_NEW_CONTENT,
	MISS_NEW_FILES,
	MISS_BLOB_GONE,
	MISS_KINDS,
};

/* A descriptor whose annotations also hold the fingerprints, as records and checkpoints list it. */
json_t *recorded_layer_to_json(const struct recorded_layer *layer);
/* False for one that cannot be understood. */
bool recorded_layer_from_json(struct recorded_layer *layer, struct store *store, const json_t *descriptor);
struct recorded_layer recorded_layer_of(const struct layer *layer);
void recorded_layer_restore(const struct recorded_layer *recorded, struct layer *layer);

/* Fails only if --max-shrink cannot learn what a tag holds now, or --cache-from is misspelt. */
struct history *history_load(struct bake *bake, struct error *err);
void history_close(struct history *history);

/* The image that the tag names now; NULL when there is none. */
const struct image *history_previous_image(const struct history *history, const struct store *store, const char *tag);

/* Each goes on after `previous`, or from the start when that is NULL. */
typedef bool history_test(const struct recorded_layer *layer, const void *wanted);
const struct recorded_layer *history_find(const struct history *history, const struct recorded_layer *previous,
					  history_test *test, const void *wanted);
/* The first that passes the test and whose blob is still stored. */
const struct recorded_layer *history_find_stored(struct history *history, history_test *test, const void *wanted);

/* Any thread may call. */
void history_count_miss(struct history *history, enum miss why);
/* Says why layers were read or sent, if an earlier build could have spared that. */
void history_explain(const struct history *history, const struct bake *bake);
