/*
 * The build history is what earlier builds left behind: the images and build records under the targets' tags and under
 * --cache-from, the datasets that were built last where a tag is new, and the checkpoint of an interrupted build. It is
 * read before any layer is made.
 *
 * It owns the images and layers that it returns. The settings and targets must outlive it. Once it is loaded, any
 * thread may call.
 */
#pragma once

#include "../inputs.h"
#include "../new_image.h"
#include "../targets.h"
#include "databake/image/image.h"
#include "recorded_layer.h"

struct history;

/* Why a layer had to be read. With the first three it was not sent. history_explain() has the text of each. */
enum miss {
	MISS_NO_VERSION,
	MISS_SAME_CONTENT,
	MISS_ARCHIVE,
	MISS_NEW_CONTENT,
	MISS_NEW_FILES,
	MISS_BLOB_GONE,
	MISS_KINDS,
};

/*
 * `checkpointed` are the descriptors in the first target's checkpoint. The history is empty for a build that stores no
 * layers. It is NULL only on cancellation, if --max-shrink cannot read a tag, or if --cache-from does not parse.
 */
struct history *history_load(const struct settings *settings, const struct targets *targets,
			     const struct store_options *store_options, const json_t *checkpointed, struct error *err);
/*
 * Once the inputs are listed: for each target that gets a new tag, adds the dataset that was built last, and the last
 * version of this one. Fails on cancellation, or if --max-shrink has to wait for a store in vain.
 */
bool history_add_recent(struct history *history, const struct targets *targets, const struct inputs *inputs,
			struct error *err);
void history_close(struct history *history);

/* The image that a tag named when the build began; NULL if there was none. */
const struct image *history_previous_image(const struct history *history, const struct store *store, const char *tag);
/* What a build under this tag is compared with: that image or, for a new tag, the dataset's last version. Or NULL. */
const struct image *history_last_version(const struct history *history, const struct store *store, const char *tag,
					 const char **its_tag);
/* Whether the dataset that was built last in the store has this digest. */
bool history_is_latest(const struct history *history, const struct store *store, const struct digest *digest);
/* The new tag that needs a marker in this store, or NULL. */
const char *history_tag_to_mark(const struct history *history, const struct store *store);

typedef bool history_test(const struct recorded_layer *layer, const void *wanted);
/* Whether any layer passes the test. */
bool history_has(const struct history *history, history_test *test, const void *wanted);
/* The first layer that passes the test and whose blobs are still stored, or NULL. It asks the stores. */
const struct recorded_layer *history_find_stored(struct history *history, history_test *test, const void *wanted);

void history_count_miss(struct history *history, enum miss why);
/* Tells the user why layers were read or sent, if an earlier build could have spared that. */
void history_explain(const struct history *history, const struct new_image *image);
