#include "mirror.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/net/url.h"

#define PAGE_SIZE 50
/* After a failed list: the largest objects must fit one reply too. */
#define SMALL_PAGE_SIZE 4
#define MAX_PAUSE_SECONDS 30.0
#define WAKE_SECONDS 0.25

struct watcher {
	struct mirror *mirror;
	enum kind kind;
	pthread_t thread;
	bool is_running, is_relisting;
	char *version; /* from which to watch; NULL: list first */
};

struct mirror {
	const struct api *api;
	struct event_log *log;
	struct watcher watchers[WATCHED_KINDS];

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	unsigned listed;                /* a bit for each kind */
	json_t *objects[WATCHED_KINDS]; /* by a family's key, and then by name; each is JSON text, which is small */
	json_t *due;                    /* by key, in order of arrival: the time from which it is due */
	json_t *pauses;                 /* by key: the last pause after a failure */
};

/* An object can only belong to a Dataset of its own namespace, whatever its label says. */
static char *key_of(enum kind kind, const json_t *object)
{
	const char *owner = json_string_value(json_object_get(k8s_field(object, "metadata.labels"), OWNER_LABEL));

	return string_format("%s/%s", text_at(object, "metadata.namespace"),
			     kind == KIND_DATASET ? text_at(object, "metadata.uid")
			     : owner              ? owner
						  : "");
}

static unsigned long long version_of(const json_t *object)
{
	return strtoull(text_at(object, "metadata.resourceVersion"), NULL, 10);
}

/* The version comes first, so that it can be compared without parsing. */
static json_t *pack(enum kind kind, json_t *object)
{
	json_t *metadata = json_object_get(object, "metadata");

	json_object_del(metadata, "managedFields");
	if (kind != KIND_DATASET)
		json_object_del(object, "spec");
	if (kind == KIND_POD)
		json_object_del(metadata, "annotations");
	AUTO_FREE char *text = memory_checked(json_dumps(object, JSON_COMPACT));

	return json_sprintf("%llu %s", version_of(object), text);
}

static unsigned long long packed_version(const json_t *packed)
{
	return packed ? strtoull(json_string_value(packed), NULL, 10) : 0;
}

static void make_due(struct mirror *self, const char *key, double when)
{
	const json_t *known = json_object_get(self->due, key);

	if (!known || json_real_value(known) > when)
		json_object_set_new(self->due, key, json_real(when));
	pthread_cond_signal(&self->changed);
}

static void forget(struct mirror *self, enum kind kind, const char *key, const char *name)
{
	json_t *members = json_object_get(self->objects[kind], key);

	make_due(self, key, 0);
	json_object_del(members, name);
	if (!json_object_size(members))
		json_object_del(self->objects[kind], key);
}

void mirror_note(struct mirror *self, enum kind kind, json_t *object, struct family *family)
{
	AUTO_FREE char *key = key_of(kind, object);
	AUTO_JSON json_t *packed = pack(kind, object);
	const char *name = text_at(object, "metadata.name");

	pthread_mutex_lock(&self->lock);
	json_t *members = k8s_mapping_at(self->objects[kind], key);

	if (version_of(object) > packed_version(json_object_get(members, name))) {
		json_object_set_new(members, name, TAKE(packed));
		make_due(self, key, 0);
	}
	pthread_mutex_unlock(&self->lock);
	if (family)
		json_object_set(family->objects[kind], name, object);
}

static void set_version(struct watcher *watcher, const json_t *object)
{
	free(watcher->version);
	watcher->version = string_copy(text_at(object, "metadata.resourceVersion"));
}

static bool on_event(void *context, const char *type, json_t *object, struct error *err)
{
	struct watcher *watcher = context;
	struct mirror *self = watcher->mirror;
	AUTO_FREE char *key = key_of(watcher->kind, object);
	const char *name = text_at(object, "metadata.name");

	(void)err;
	set_version(watcher, object);
	if (!strcmp(type, "ADDED") || !strcmp(type, "MODIFIED"))
		mirror_note(self, watcher->kind, object, NULL);
	pthread_mutex_lock(&self->lock);
	if (!strcmp(type, "DELETED") &&
	    packed_version(json_object_get(json_object_get(self->objects[watcher->kind], key), name)) <=
		    version_of(object))
		forget(self, watcher->kind, key, name);
	pthread_mutex_unlock(&self->lock);
	return true;
}

/* What is newer than the list has come from a reply of our own meanwhile. */
static void forget_unlisted(struct watcher *watcher, const json_t *listed, unsigned long long version)
{
	struct mirror *self = watcher->mirror;
	SCOPED(strings) gone = { 0 };
	json_t *members, *packed;
	const char *key, *name;

	pthread_mutex_lock(&self->lock);
	json_object_foreach(self->objects[watcher->kind], key, members)
	{
		json_object_foreach(members, name, packed)
		{
			if (json_object_get(json_object_get(listed, key), name) || packed_version(packed) > version)
				continue;
			strings_add(&gone, key);
			strings_add(&gone, name);
		}
	}
	for (size_t i = 0; i < gone.count; i += 2)
		forget(self, watcher->kind, gone.items[i], gone.items[i + 1]);
	self->listed |= 1U << watcher->kind;
	pthread_cond_signal(&self->changed);
	pthread_mutex_unlock(&self->lock);
}

static bool list(struct watcher *watcher, const char *path, struct error *err)
{
	AUTO_JSON json_t *listed = json_object();
	AUTO_FREE char *first = string_format("%s&limit=%d", path, watcher->is_relisting ? SMALL_PAGE_SIZE : PAGE_SIZE);
	AUTO_FREE char *next = string_copy(first);

	watcher->is_relisting = true;
	while (next) {
		AUTO_JSON json_t *page = api_call(watcher->mirror->api, "GET", next, NULL, err);
		const json_t *items = json_object_get(page, "items");

		if (!page)
			return false;
		for (size_t i = 0; i < json_array_size(items); i++) {
			json_t *object = json_array_get(items, i);
			AUTO_FREE char *key = key_of(watcher->kind, object);

			json_object_set_new(k8s_mapping_at(listed, key), text_at(object, "metadata.name"), json_true());
			mirror_note(watcher->mirror, watcher->kind, object, NULL);
		}
		free(next);
		next = *text_at(page, "metadata.continue")
			       ? url_with_query(first, "continue", text_at(page, "metadata.continue"))
			       : NULL;
		set_version(watcher, page);
		if (!next)
			forget_unlisted(watcher, listed, version_of(page));
	}
	watcher->is_relisting = false;
	return true;
}

static void *keep_watching(void *argument)
{
	struct watcher *watcher = argument;
	const struct api *api = watcher->mirror->api;
	AUTO_FREE char *path = api_path(
		watcher->kind, NULL, watcher->kind == KIND_DATASET ? "?labelSelector=" : "?labelSelector=" OWNER_LABEL);
	double pause = 0;
	struct error err;

	while (cancel_sleep(pause, &err)) {
		double began = clock_seconds();

		if ((watcher->version || list(watcher, path, &err)) &&
		    api_watch(api, path, watcher->version, on_event, watcher, &err)) {
			pause = WAKE_SECONDS;
			continue;
		}
		free(TAKE(watcher->version));
		pause = clock_seconds() - began > MAX_PAUSE_SECONDS ? WAKE_SECONDS
								    : MIN(2 * pause + WAKE_SECONDS, MAX_PAUSE_SECONDS);
		if (!cancel_requested())
			event_error(watcher->mirror->log, "watch-failed", &err);
	}
	return NULL;
}

struct mirror *mirror_start(const struct api *api, struct event_log *log, struct error *err)
{
	struct mirror *self = NEW(struct mirror);

	*self = (struct mirror){ api, log, .due = json_object(), .pauses = json_object() };
	pthread_mutex_init(&self->lock, NULL);
	pthread_cond_init(&self->changed, NULL);
	for (enum kind kind = 0; kind < WATCHED_KINDS; kind++)
		self->objects[kind] = json_object();
	for (enum kind kind = 0; kind < WATCHED_KINDS; kind++) {
		struct watcher *watcher = &self->watchers[kind];

		*watcher = (struct watcher){ self, kind };
		if (!(watcher->is_running = thread_start(&watcher->thread, keep_watching, watcher, err))) {
			cancel_request();
			mirror_stop(self);
			return NULL;
		}
	}
	return self;
}

void mirror_stop(struct mirror *self)
{
	for (enum kind kind = 0; kind < WATCHED_KINDS; kind++)
		if (self->watchers[kind].is_running)
			pthread_join(self->watchers[kind].thread, NULL);
	for (enum kind kind = 0; kind < WATCHED_KINDS; kind++) {
		free(self->watchers[kind].version);
		json_decref(self->objects[kind]);
	}
	json_decref(self->due);
	json_decref(self->pauses);
	pthread_cond_destroy(&self->changed);
	pthread_mutex_destroy(&self->lock);
	free(self);
}

void family_release(struct family *family)
{
	free(family->key);
	for (enum kind kind = 0; kind < WATCHED_KINDS; kind++)
		json_decref(family->objects[kind]);
	*family = (struct family){ 0 };
}

static char *take_due(struct mirror *self)
{
	double now = clock_seconds();
	const char *key;
	json_t *when;

	if (self->listed != (1U << WATCHED_KINDS) - 1)
		return NULL;
	json_object_foreach(self->due, key, when)
	{
		if (json_real_value(when) > now)
			continue;
		char *copy = string_copy(key);

		json_object_del(self->due, copy);
		return copy;
	}
	return NULL;
}

bool mirror_next(struct mirror *self, struct family *family)
{
	const char *name;
	json_t *packed;

	pthread_mutex_lock(&self->lock);
	while (!cancel_requested() && !(family->key = take_due(self)))
		clock_wait(&self->changed, &self->lock, WAKE_SECONDS);
	for (enum kind kind = 0; family->key && kind < WATCHED_KINDS; kind++) {
		family->objects[kind] = json_object();
		json_object_foreach(json_object_get(self->objects[kind], family->key), name, packed)
		{
			json_object_set_new(family->objects[kind], name,
					    json_loads(strchr(json_string_value(packed), ' '), JSON_ALLOW_NUL, NULL));
		}
	}
	pthread_mutex_unlock(&self->lock);
	return family->key != NULL;
}

void mirror_finish(struct mirror *self, const struct family *family, bool failed)
{
	pthread_mutex_lock(&self->lock);
	if (failed) {
		double pause = MIN(2 * json_real_value(json_object_get(self->pauses, family->key)) + WAKE_SECONDS,
				   MAX_PAUSE_SECONDS);

		json_object_set_new(self->pauses, family->key, json_real(pause));
		make_due(self, family->key, clock_seconds() + pause);
	} else {
		json_object_del(self->pauses, family->key);
	}
	pthread_mutex_unlock(&self->lock);
}
