#include "checkpoint.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/image/catalog.h"

/* kill -9 should lose at most a minute of work. Half of that leaves time for the write. */
#define INTERVAL_SECONDS 30
/* A removal reads every tag, which is slow in a large repository. The next one waits this many times as long. */
#define REMOVAL_BACKOFF 10
/* A checkpoint says for so long that its build is running, and is written again when half of that has passed. */
#define LEASE_INTERVALS 20
#define LEASE_MIN_SECONDS 10

struct checkpoint {
	struct store *store;
	struct report *report;
	char *tag; /* NULL if none can be had */
	json_t *annotations, *inherited;
	double interval;
	struct pool *timer;
	atomic_bool has_config;

	pthread_mutex_t lock; /* over these four */
	pthread_cond_t stopped;
	json_t *stored; /* by digest */
	bool has_changes, is_stopped;

	/* Only the timer's thread uses these, until it is stopped. */
	struct removals superseded;
	double next_removal;
	double lease, next_renewal; /* The lease is 0 once the build has stopped. */
	bool exists, has_failed, given_up;
};

static char *name_owner(const struct checkpoint_owner *owner, const char *separator)
{
	return owner->shards ? string_format("%s%s%u-of-%u", owner->tag, separator, owner->shard, owner->shards)
			     : string_copy(owner->tag);
}

/* For a manifest that databake wrote for this tag. The first release did not name the owner. */
static bool is_owned(const struct document *manifest, const char *owner)
{
	const char *named = manifest_annotation(manifest->json, ANNOTATION_OWNER);

	return !manifest_annotation(manifest->json, ANNOTATION_SHARD) && (!named || strcmp(named, owner) == 0);
}

char *checkpoint_find(struct store *store, const struct checkpoint_owner *owner, const struct strings *reserved,
		      struct document *present, struct error *err)
{
	AUTO_FREE char *name = name_owner(owner, "."), *unique = name_owner(owner, "/");

	for (int hashed = 0; hashed <= 1; hashed++) {
		AUTO_FREE char *tag = checkpoint_tag(hashed ? unique : name, hashed);
		bool is_ours;

		if (!checkpoint_get(store, tag, present, &is_ours, err))
			return NULL;
		if (is_ours && is_owned(present, unique) && !strings_contain(reserved, tag))
			return TAKE(tag);
		document_release(present);
		error_set(err, "the tag %s names something else", tag);
	}
	return NULL;
}

/* With the lock held. */
static void remember(struct checkpoint *checkpoint, const struct recorded_layer *layer)
{
	struct descriptor tar_layer = { MEDIA_TAR, layer->tar_layer.digest, layer->tar_layer.size };

	json_object_set_new(checkpoint->stored, digest_format(&layer->info.blob.digest).text,
			    recorded_layer_to_json(layer));
	if (tar_layer.size)
		json_object_set_new(checkpoint->stored, digest_format(&tar_layer.digest).text,
				    descriptor_to_json(&tar_layer));
}

void checkpoint_add(struct checkpoint *checkpoint, const struct recorded_layer *layer)
{
	struct error ignored;

	pthread_mutex_lock(&checkpoint->lock);
	remember(checkpoint, layer);
	checkpoint->has_changes = true;
	pthread_mutex_unlock(&checkpoint->lock);
	/* The config is stored early. After a failure, the registry may accept no further blob. */
	if (!store_reference(checkpoint->store)->layout && !atomic_exchange(&checkpoint->has_config, true))
		checkpoint_put_config(checkpoint->store, &ignored);
}

/* A copy of the list of stored layers, or NULL if it has not changed since the last write and its lease holds. */
static json_t *take_changes(struct checkpoint *checkpoint)
{
	json_t *layers = NULL, *value;
	const char *key;

	pthread_mutex_lock(&checkpoint->lock);
	if (checkpoint->has_changes || (checkpoint->exists && clock_seconds() >= checkpoint->next_renewal)) {
		layers = json_array();
		json_object_foreach(checkpoint->stored, key, value)
			json_array_append_new(layers, json_deep_copy(value));
	}
	checkpoint->has_changes = false;
	pthread_mutex_unlock(&checkpoint->lock);
	return layers;
}

/*
 * Drops the blobs that the garbage collector has removed, since a manifest that names one is refused. Returns whether
 * there were any.
 */
static bool forget_lost(struct checkpoint *checkpoint, json_t *layers)
{
	size_t count = json_array_size(layers);

	for (size_t i = count; i--;) {
		struct descriptor blob;
		struct error err;
		bool present;

		if (!descriptor_from_json(&blob, json_array_get(layers, i), &err) ||
		    !store_has_blob(checkpoint->store, &blob, &present, &err))
			break;
		if (present)
			continue;
		json_array_remove(layers, i);
		pthread_mutex_lock(&checkpoint->lock);
		json_object_del(checkpoint->stored, digest_format(&blob.digest).text);
		pthread_mutex_unlock(&checkpoint->lock);
	}
	return json_array_size(layers) < count;
}

/* The tag is read each time, as somebody may have taken it since. */
static bool get_own(const struct checkpoint *checkpoint, struct document *present, struct error *err)
{
	const char *owner = json_string_value(json_object_get(checkpoint->annotations, ANNOTATION_OWNER));
	bool is_ours;

	return checkpoint_get(checkpoint->store, checkpoint->tag, present, &is_ours, err) &&
	       ((is_ours && is_owned(present, owner)) ||
		error_set(err, "the tag %s names something else", checkpoint->tag));
}

static bool put(struct checkpoint *checkpoint, json_t *layers, struct error *err)
{
	SCOPED(document) present = { 0 };
	struct digest digest;

	if (!get_own(checkpoint, &present, err))
		return false;
	/* A write that is cut short may still arrive. */
	checkpoint->exists = true;
	checkpoint->next_renewal = clock_seconds() + checkpoint->lease / 2;
	annotate_number(checkpoint->annotations, ANNOTATION_ACTIVE_UNTIL,
			(uint64_t)time(NULL) + (uint64_t)checkpoint->lease);
	while (!checkpoint_put(checkpoint->store, checkpoint->tag, &present, layers, checkpoint->annotations, &digest,
			       err))
		if ((err->kind != ERROR_MISSING && err->kind != ERROR_FAILED) || !forget_lost(checkpoint, layers))
			return false;
	if (present.json && !digest_equal(&present.descriptor.digest, &digest))
		LIST_PUSH(&checkpoint->superseded, ((struct removal){ NULL, present.descriptor.digest }));
	return true;
}

/* The build can do without it, so a failure is only a notice. */
static void report_failure(struct checkpoint *checkpoint, const struct error *err)
{
	if (err->kind == ERROR_CANCELLED)
		return;
	if (!checkpoint->has_failed)
		report_notice(checkpoint->report,
			      "no checkpoint can be kept, so an interrupted build would start over: %s", err->message);
	checkpoint->has_failed = true;
	checkpoint->given_up = err->kind != ERROR_TRANSIENT;
}

static void write_changes(struct checkpoint *checkpoint)
{
	AUTO_JSON json_t *layers = checkpoint->tag && !checkpoint->given_up ? take_changes(checkpoint) : NULL;
	struct error err;

	if (!layers || put(checkpoint, layers, &err))
		return;
	report_failure(checkpoint, &err);
	pthread_mutex_lock(&checkpoint->lock);
	checkpoint->has_changes = true;
	pthread_mutex_unlock(&checkpoint->lock);
}

static void remove_superseded(struct checkpoint *checkpoint)
{
	double began = clock_seconds();

	checkpoint_clear(checkpoint->store, &checkpoint->superseded);
	if (!cancel_requested())
		checkpoint->superseded.count = 0;
	checkpoint->next_removal = clock_seconds() + (clock_seconds() - began) * REMOVAL_BACKOFF;
}

static bool keep_writing(void *context, void *item, struct error *err)
{
	struct checkpoint *checkpoint = context;

	(void)item;
	(void)err;
	pthread_mutex_lock(&checkpoint->lock);
	while (!checkpoint->is_stopped) {
		if (clock_wait(&checkpoint->stopped, &checkpoint->lock, checkpoint->interval))
			continue;
		pthread_mutex_unlock(&checkpoint->lock);
		write_changes(checkpoint);
		if (clock_seconds() >= checkpoint->next_removal)
			remove_superseded(checkpoint);
		pthread_mutex_lock(&checkpoint->lock);
	}
	pthread_mutex_unlock(&checkpoint->lock);
	return true;
}

static void stop_timer(struct checkpoint *checkpoint)
{
	struct error ignored;

	pthread_mutex_lock(&checkpoint->lock);
	checkpoint->is_stopped = true;
	pthread_cond_signal(&checkpoint->stopped);
	pthread_mutex_unlock(&checkpoint->lock);
	if (checkpoint->timer)
		pool_finish(TAKE(checkpoint->timer), &ignored);
}

static void inherit(struct checkpoint *checkpoint, const struct document *manifest)
{
	const char *text = manifest_annotation(manifest->json, ANNOTATION_PENDING);
	AUTO_JSON json_t *pending = text ? json_loads(text, 0, NULL) : NULL;
	struct recorded_layer layer;

	checkpoint->exists = !checkpoint_is_empty(manifest);
	if (!text) {
		report_notice(checkpoint->report,
			      "%s is not a checkpoint that this databake reads, so nothing is resumed",
			      checkpoint->tag);
		return;
	}
	json_array_extend(checkpoint->inherited, json_object_get(manifest->json, "layers"));
	json_array_extend(checkpoint->inherited, pending);
	for (size_t i = 0; i < json_array_size(checkpoint->inherited); i++)
		if (recorded_layer_from_json(&layer, checkpoint->store, json_array_get(checkpoint->inherited, i)))
			remember(checkpoint, &layer);
}

static bool parse_interval(const char *text, double *seconds, struct error *err)
{
	char *end;

	*seconds = INTERVAL_SECONDS;
	if (!text || !*text)
		return true;
	*seconds = strtod(text, &end);
	return (!*end && *seconds > 0 && *seconds <= 1e6) ||
	       error_of_kind(err, ERROR_USAGE, "DATABAKE_CHECKPOINT_SECONDS is \"%s\", not a number of seconds above 0",
			     text);
}

static bool start(struct checkpoint *checkpoint, const struct target *target, const struct settings *settings,
		  struct error *err)
{
	struct checkpoint_owner owner = { target->tags.items[0], settings->shard_index, settings->shard_count };
	AUTO_FREE char *unique = name_owner(&owner, "/");
	SCOPED(document) present = { 0 };

	checkpoint->store = target->store;
	checkpoint->report = settings->report;
	checkpoint->annotations = json_pack("{s:s, s:s}", ANNOTATION_PENDING, "[]", ANNOTATION_OWNER, unique);
	checkpoint->inherited = json_array();
	checkpoint->stored = json_object();
	pthread_mutex_init(&checkpoint->lock, NULL);
	pthread_cond_init(&checkpoint->stopped, NULL);
	if (!parse_interval(settings->environment->checkpoint_seconds, &checkpoint->interval, err))
		return false;
	checkpoint->lease = MAX(LEASE_INTERVALS * checkpoint->interval, LEASE_MIN_SECONDS);
	if (!(checkpoint->tag = checkpoint_find(target->store, &owner, &target->tags, &present, err))) {
		report_failure(checkpoint, err);
		return cancel_check(err);
	}
	if (present.json)
		inherit(checkpoint, &present);
	checkpoint->timer = pool_start(1, keep_writing, checkpoint);
	pool_submit(checkpoint->timer, NULL);
	return true;
}

struct checkpoint *checkpoint_open(const struct target *target, const struct settings *settings, struct error *err)
{
	struct checkpoint *checkpoint = NEW(struct checkpoint);

	if (start(checkpoint, target, settings, err))
		return checkpoint;
	checkpoint_close(checkpoint);
	return NULL;
}

const json_t *checkpoint_inherited(const struct checkpoint *checkpoint)
{
	return checkpoint->inherited;
}

void checkpoint_finish(struct checkpoint *checkpoint)
{
	stop_timer(checkpoint);
	checkpoint->lease = checkpoint->next_renewal = 0;
	write_changes(checkpoint);
	remove_superseded(checkpoint);
}

void checkpoint_finish_after_failure(struct checkpoint *checkpoint, size_t layers, const struct error *failure)
{
	stop_timer(checkpoint);
	/* Bad input should not leave a tag for the sake of one layer, or of a few seconds of writing to a layout. */
	if (failure->kind != ERROR_CANCELLED && !checkpoint->exists &&
	    (layers < 2 || store_reference(checkpoint->store)->layout))
		return;
	cancel_begin_grace();
	checkpoint_finish(checkpoint);
	cancel_end_grace();
}

void checkpoint_remove(struct checkpoint *checkpoint)
{
	SCOPED(document) present = { 0 };
	struct error ignored;

	stop_timer(checkpoint);
	if (checkpoint->exists && get_own(checkpoint, &present, &ignored) && present.json)
		LIST_PUSH(&checkpoint->superseded, ((struct removal){ checkpoint->tag, present.descriptor.digest }));
	checkpoint_clear(checkpoint->store, &checkpoint->superseded);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
	if (!checkpoint)
		return;
	stop_timer(checkpoint);
	pthread_mutex_destroy(&checkpoint->lock);
	pthread_cond_destroy(&checkpoint->stopped);
	json_decref(checkpoint->annotations);
	json_decref(checkpoint->inherited);
	json_decref(checkpoint->stored);
	free(checkpoint->superseded.items);
	free(checkpoint->tag);
	free(checkpoint);
}
