#include "history.h"

#include <errno.h>
#include <string.h>

#include "databake/base/text.h"
#include "databake/oci/provenance.h"
#include "recent.h"
#include "record.h"
#include "series.h"

/* The image and the build record that one tag or digest named when the build began. */
struct earlier {
	struct store *store;
	char *name;
	struct image *image;
	json_t *statement;
};

/* What a target held when it got a new tag. */
struct succession {
	const struct store *store;
	const char *new_tag;
	struct recent recent;
	const char *last_version; /* its tag, or NULL */
};

struct history {
	const struct settings *settings;
	struct {
		struct earlier *items;
		size_t count, capacity;
	} earlier;
	struct {
		struct recorded_layer *items;
		size_t count, capacity;
	} layers;
	size_t first_of_checkpoint, end_of_checkpoint; /* among the layers */
	struct {
		struct succession *items;
		size_t count, capacity;
	} successions;
	atomic_bool is_resuming;
	struct {
		struct store **items;
		size_t count, capacity;
	} own_stores;
	_Atomic unsigned misses[MISS_KINDS];
};

static void add_layers(struct history *history, struct store *store, const json_t *descriptors)
{
	struct recorded_layer layer;

	for (size_t i = 0; i < json_array_size(descriptors); i++)
		if (recorded_layer_from_json(&layer, store, json_array_get(descriptors, i)))
			LIST_PUSH(&history->layers, layer);
}

static bool is_stored(const struct recorded_layer *layer)
{
	bool present = false, tar_present = !layer->tar_layer.size;
	struct error ignored;

	return store_has_blob(layer->store, &layer->info.blob, &present, &ignored) && present &&
	       (tar_present ||
		(store_has_blob(layer->store, &layer->tar_layer, &tar_present, &ignored) && tar_present));
}

static const struct earlier *find_earlier(const struct history *history, const struct store *store, const char *name)
{
	for (size_t i = 0; i < history->earlier.count; i++)
		if (history->earlier.items[i].store == store && strcmp(history->earlier.items[i].name, name) == 0)
			return &history->earlier.items[i];
	return NULL;
}

static void load_record(struct history *history, struct earlier *earlier)
{
	struct error err;

	earlier->statement = provenance_get(earlier->store, &earlier->image->root.descriptor.digest, &err);
	if (earlier->statement && record_check_type(earlier->statement, &err)) {
		add_layers(history, earlier->store, record_layers(earlier->statement));
		return;
	}
	/* The manifest alone still shows which layers are worth hashing before they are sent. */
	add_layers(history, earlier->store, json_object_get(earlier->image->manifest.json, "layers"));
	report_notice(history->settings->report, "%s: %s, so all files are read to find the unchanged layers",
		      earlier->name, err.message);
}

static bool load_image(struct history *history, struct store *store, const char *name, struct error *err)
{
	struct earlier earlier = { store };

	if (find_earlier(history, store, name))
		return true;
	earlier.name = string_copy(name);
	earlier.image = image_open(store, name, err);
	if (earlier.image && !history->settings->options->no_cache)
		load_record(history, &earlier);
	LIST_PUSH(&history->earlier, earlier);
	return earlier.image != NULL;
}

static bool load_tags(struct history *history, const struct target *target, struct error *err)
{
	for (size_t i = 0; i < target->tags.count; i++) {
		const char *tag = target->tags.items[i];

		if (load_image(history, target->store, tag, err) ||
		    (err->kind == ERROR_MISSING && err->errnum != EACCES))
			continue;
		if (history->settings->max_shrink >= 0 || err->kind == ERROR_CANCELLED)
			return error_wrap(err, "read the image that %s names now", tag);
		report_notice(history->settings->report, "nothing is reused from %s: %s", tag, err->message);
	}
	if (!history->settings->options->no_cache)
		load_image(history, target->store, DEFAULT_TAG, err);
	return true;
}

static bool load_named(struct history *history, const struct targets *targets,
		       const struct store_options *store_options, const char *text, struct error *err)
{
	SCOPED(reference) reference = { 0 };
	struct store *store = NULL;
	const char *tag;

	if (!reference_parse(&reference, text, err))
		return error_wrap(err, "--cache-from");
	for (size_t i = 0; i < targets->count; i++)
		if (reference_same_store(&reference, &targets->items[i].reference))
			store = targets->items[i].store;
	if (!store && (store = store_open(&reference, store_options, err)))
		LIST_PUSH(&history->own_stores, store);
	tag = reference.tag ? reference.tag : DEFAULT_TAG;
	if (!store || !load_image(history, store, reference.pinned ? digest_format(&reference.digest).text : tag, err))
		report_notice(history->settings->report, "nothing is reused from %s: %s", text, err->message);
	return true;
}

static void report_resuming(struct history *history)
{
	if (!atomic_exchange(&history->is_resuming, true))
		report_notice(history->settings->report, "resuming an interrupted build");
}

static bool load_all(struct history *history, const struct targets *targets, const struct store_options *store_options,
		     const json_t *checkpointed, struct error *err)
{
	const struct target *first = &targets->items[0];

	for (size_t i = 0; i < targets->count; i++)
		if (!load_tags(history, &targets->items[i], err))
			return false;
	for (size_t i = 0; i < history->settings->options->cache_from.count && !history->settings->options->no_cache;
	     i++)
		if (!load_named(history, targets, store_options, history->settings->options->cache_from.items[i], err))
			return false;
	history->first_of_checkpoint = history->layers.count;
	if (!history->settings->options->no_cache)
		add_layers(history, first->store, checkpointed);
	history->end_of_checkpoint = history->layers.count;
	/* Once the tag exists, only a layer that comes from the checkpoint shows that a build was interrupted. */
	if (history->layers.count > history->first_of_checkpoint &&
	    !history_previous_image(history, first->store, first->tags.items[0]))
		report_resuming(history);
	return true;
}

struct history *history_load(const struct settings *settings, const struct targets *targets,
			     const struct store_options *store_options, const json_t *checkpointed, struct error *err)
{
	struct history *history = NEW(struct history);

	history->settings = settings;
	if (!settings->stores_layers || load_all(history, targets, store_options, checkpointed, err))
		return history;
	history_close(history);
	return NULL;
}

/*
 * A repository may hold several datasets, such as the splits of one, and those must not be compared. An earlier tag is
 * a version of this dataset if it goes before the new one in a series, or if it was built from the same sources.
 */
static bool is_version(const struct recent_dataset *dataset, struct store *store, const char *new_tag,
		       const struct inputs *inputs)
{
	if (series_are_splits(dataset->tag, new_tag))
		return false;
	AUTO_JSON json_t *statement =
		provenance_get_for_tag(store, &dataset->digest, dataset->tag, &(struct error){ 0 });

	if (dataset->is_in_series && series_may_follow(new_tag, dataset->tag))
		return record_has_sampling(statement, inputs);
	return record_has_sources(statement, inputs);
}

/* The new tag's own series comes first. */
static const char *find_last_version(const struct recent *recent, struct store *store, const char *new_tag,
				     const struct inputs *inputs)
{
	for (int in_series = 1; in_series >= 0; in_series--)
		for (size_t i = 0; i < recent->count; i++)
			if (recent->items[i].is_in_series == in_series &&
			    is_version(&recent->items[i], store, new_tag, inputs))
				return recent->items[i].tag;
	return NULL;
}

static bool cannot_compare(const struct history *history, const char *new_tag, struct error *err)
{
	bool is_guarded = history->settings->max_shrink >= 0;

	/* A role that may only push is refused the list of tags for good, but an outage must not lift the guard. */
	if (err->kind == ERROR_CANCELLED || (is_guarded && strstr(err->message, "(tried ")))
		return error_wrap(err, "find the dataset that was built before %s", new_tag);
	report_say(history->settings->report, is_guarded ? REPORT_WARNING : REPORT_NOTICE,
		   "the dataset that was built before %s is unknown, unless a second -t names it, as -t latest may: %s",
		   new_tag, err->message);
	return true;
}

static bool add_succession(struct history *history, const struct target *target, const char *new_tag,
			   const struct inputs *inputs, struct error *err)
{
	LIST_PUSH(&history->successions, ((struct succession){ target->store, new_tag }));
	struct succession *succession = &history->successions.items[history->successions.count - 1];
	const struct recent *recent = &succession->recent;
	struct report *report = history->settings->report;

	if (!recent_find(&succession->recent, target, new_tag, err))
		return cannot_compare(history, new_tag, err);
	succession->last_version = find_last_version(recent, target->store, new_tag, inputs);
	if (succession->last_version) {
		report_detail(report, "%s is new, and follows %s", new_tag, succession->last_version);
		if (!load_image(history, target->store, succession->last_version, err))
			return cannot_compare(history, new_tag, err);
	} else if (recent->count && history->settings->max_shrink >= 0) {
		report_notice(report,
			      "--max-shrink has no earlier version to compare %s with: %s, which was built last, is "
			      "taken for another dataset",
			      new_tag, recent->items[0].tag);
	}
	if (recent->count && !history->settings->options->no_cache)
		load_image(history, target->store, recent->items[0].tag, err);
	return true;
}

bool history_add_recent(struct history *history, const struct targets *targets, const struct inputs *inputs,
			struct error *err)
{
	for (size_t i = 0; i < targets->count && history->settings->stores_layers; i++) {
		const struct target *target = &targets->items[i];
		size_t tag = 0;

		while (tag < target->tags.count &&
		       history_previous_image(history, target->store, target->tags.items[tag]))
			tag++;
		if (tag < target->tags.count && !add_succession(history, target, target->tags.items[tag], inputs, err))
			return false;
	}
	return true;
}

void history_close(struct history *history)
{
	if (!history)
		return;
	for (size_t i = 0; i < history->successions.count; i++)
		recent_release(&history->successions.items[i].recent);
	free(history->successions.items);
	for (size_t i = 0; i < history->earlier.count; i++) {
		if (history->earlier.items[i].image)
			image_close(history->earlier.items[i].image);
		json_decref(history->earlier.items[i].statement);
		free(history->earlier.items[i].name);
	}
	for (size_t i = 0; i < history->own_stores.count; i++)
		store_close(history->own_stores.items[i]);
	free(history->earlier.items);
	free(history->layers.items);
	free(history->own_stores.items);
	free(history);
}

const struct image *history_previous_image(const struct history *history, const struct store *store, const char *tag)
{
	const struct earlier *earlier = find_earlier(history, store, tag);

	return earlier ? earlier->image : NULL;
}

static const struct succession *find_succession(const struct history *history, const struct store *store)
{
	for (size_t i = 0; i < history->successions.count; i++)
		if (history->successions.items[i].store == store)
			return &history->successions.items[i];
	return NULL;
}

const struct image *history_last_version(const struct history *history, const struct store *store, const char *tag,
					 const char **its_tag)
{
	const struct succession *succession = find_succession(history, store);
	bool follows = succession && succession->last_version && strcmp(succession->new_tag, tag) == 0;

	*its_tag = follows ? succession->last_version : tag;
	return history_previous_image(history, store, *its_tag);
}

bool history_is_latest(const struct history *history, const struct store *store, const struct digest *digest)
{
	const struct succession *succession = find_succession(history, store);

	return succession && succession->recent.count && digest_equal(&succession->recent.items[0].digest, digest);
}

const char *history_tag_to_mark(const struct history *history, const struct store *store)
{
	const struct succession *succession = find_succession(history, store);

	return succession && succession->recent.needs_marker ? succession->new_tag : NULL;
}

bool history_has(const struct history *history, history_test *test, const void *wanted)
{
	for (size_t i = 0; i < history->layers.count; i++)
		if (test(&history->layers.items[i], wanted))
			return true;
	return false;
}

/* A checkpoint that could be neither deleted nor emptied also lists the layers of a build that finished. */
static bool is_only_in_checkpoint(const struct history *history, const struct recorded_layer *layer)
{
	for (size_t i = 0; i < history->layers.count; i++) {
		const struct recorded_layer *other = &history->layers.items[i];

		if ((i < history->first_of_checkpoint || i >= history->end_of_checkpoint) &&
		    other->store == layer->store && digest_equal(&other->info.blob.digest, &layer->info.blob.digest))
			return false;
	}
	return true;
}

const struct recorded_layer *history_find_stored(struct history *history, history_test *test, const void *wanted)
{
	for (size_t i = 0; i < history->layers.count; i++) {
		const struct recorded_layer *layer = &history->layers.items[i];

		if (!test(layer, wanted) || !is_stored(layer))
			continue;
		if (is_only_in_checkpoint(history, layer))
			report_resuming(history);
		return layer;
	}
	return NULL;
}

void history_count_miss(struct history *history, enum miss why)
{
	history->misses[why]++;
}

static bool explain_settings(const json_t *statement, const struct new_image *image, const struct settings *settings)
{
	const char *variant = record_variant(statement);
	uint64_t size = record_layer_size(statement);

	if (variant && strcmp(variant, settings->format.variant) != 0)
		report_notice(settings->report, "layers were made again: the format went from \"%s\" to \"%s\"",
			      variant, settings->format.variant);
	else if (size && image->listed_layer_size && size != image->listed_layer_size)
		report_notice(settings->report,
			      "layers were made again: their size went from %s to %s, which moves the cuts; "
			      "--layer-size keeps it fixed",
			      text_of_size(size).text, text_of_size(image->listed_layer_size).text);
	else
		return false;
	return true;
}

void history_explain(const struct history *history, const struct new_image *image)
{
	static const char *const reasons[] = {
		[MISS_NO_VERSION] = "read but not sent: the source gave no version, such as an ETag, or files changed "
				    "within 2 s of the scan",
		[MISS_SAME_CONTENT] = "read but not sent: the content is the same, but file times, inodes or versions "
				      "differ from the build record",
		[MISS_ARCHIVE] = "read but not sent: an archive was unpacked again, because it or its options changed, "
				 "the last build did not finish it, or its source gave no version, such as an ETag",
		[MISS_NEW_CONTENT] = "sent: files changed",
		[MISS_NEW_FILES] = "sent: files were added, removed, moved or resized",
		[MISS_BLOB_GONE] = "sent again: the blobs are no longer stored",
	};

	bool explained = false;

	for (size_t i = 0; i < history->earlier.count && !explained &&
			   (history->misses[MISS_NEW_FILES] || history->misses[MISS_NEW_CONTENT]);
	     i++)
		explained = explain_settings(history->earlier.items[i].statement, image, history->settings);
	for (size_t why = 0; why < MISS_KINDS && history->layers.count && !explained; why++)
		if (history->misses[why])
			report_notice(history->settings->report, "%u layer%s %s", history->misses[why],
				      text_plural(history->misses[why]), reasons[why]);
}
