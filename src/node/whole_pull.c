/*
 * An image that cannot be read by ranges is verified and packed into one EROFS file in the cache. That may take longer
 * than the kubelet waits for a call, so the pull goes on between calls.
 */
#include <string.h>
#include <unistd.h>

#include "databake/base/text.h"
#include "databake/image/dataset.h"
#include "mounter.h"

#define PULLS_AT_ONCE 32
#define WAIT_SECONDS 45.0
/* The kubelet tries again at least every two minutes. */
#define IDLE_SECONDS 300.0
/* Time for the driver to make the mount, which holds the content from then on. */
#define COLLECTED_SECONDS 5.0

struct whole_pull {
	struct whole_pull *next;
	struct mounter *mounter;
	char *pinned, *tenant;
	struct remote remote;
	struct cancel_scope scope;
	pthread_t thread;

	/* The thread writes these before it sets `done`, under the mounter's lock. */
	struct message result;
	struct error err;
	bool done, failed;
	unsigned waiters;
	double expires_at;
};

static bool reserve(void *context, uint64_t bytes, struct error *err)
{
	return made_blob_reserve(context, bytes, err);
}

/* The layer has the image's digest, from which its files' times follow. */
static bool describe(struct whole_pull *self, uint64_t size, struct error *err)
{
	struct descriptor layer = { MEDIA_EROFS, self->remote.reference.digest, size };
	SCOPED(document) manifest = { 0 };

	document_from_json(&manifest, MEDIA_MANIFEST, json_pack("{s:[o]}", "layers", descriptor_to_json(&layer)));
	return resolve_add_manifest(&self->result, &manifest, err);
}

static bool pull(struct whole_pull *self, struct error *err)
{
	AUTO(image) *image = image_open(self->remote.store, digest_format(&self->remote.reference.digest).text, err);
	AUTO(made_blob) *blob = image ? made_blob_open(self->mounter->cache, err) : NULL;
	const struct dataset_file file = {
		.packer = erofs_packer_open, .compression = { COMPRESSION_NONE }, .reserve = reserve, .context = blob
	};
	struct dataset_totals totals;

	return blob && dataset_pack_into(image, &file, made_blob_fd(blob), &self->remote.log.report, &totals, err) &&
	       (self->result.fds[FD_CONTENT] = made_blob_finish(blob, err)) >= 0 &&
	       describe(self, totals.stored_bytes, err);
}

static void *run(void *argument)
{
	struct whole_pull *self = argument;

	cancel_enter(&self->scope);
	event_say(&self->remote.log, REPORT_NOTICE, "whole-pull",
		  "the image has no layers that can be read by ranges, so it is pulled whole");
	bool pulled;

	while (!(pulled = pull(self, &self->err)) && self->err.kind == ERROR_DAMAGED &&
	       store_report_damage(self->remote.store))
		continue;
	pthread_mutex_lock(&self->mounter->lock);
	self->done = true;
	self->failed = !pulled;
	pthread_cond_broadcast(&self->mounter->changed);
	pthread_mutex_unlock(&self->mounter->lock);
	return NULL;
}

static void pull_free(struct whole_pull *self)
{
	remote_release(&self->remote);
	message_release(&self->result);
	free(self->pinned);
	free(self->tenant);
	free(self);
}

static struct whole_pull *start(struct mounter *mounter, const json_t *request, const char *pinned, struct error *err)
{
	AUTO_JSON json_t *body =
		json_pack("{s:s, s:O*}", "reference", pinned, "logins", json_object_get(request, "logins"));
	struct whole_pull *self = NEW(struct whole_pull);

	self->mounter = mounter;
	self->pinned = string_copy(pinned);
	self->tenant = string_copy(text_field(request, "tenant"));
	self->result = message_of(json_object());
	if (!remote_open(&self->remote, mounter, body, err) || !thread_start(&self->thread, run, self, err)) {
		pull_free(self);
		return NULL;
	}
	self->next = mounter->pulls;
	return mounter->pulls = self;
}

/* Those of one namespace are limited, so that a tenant cannot keep the others waiting. */
static struct whole_pull *find_or_start(struct mounter *mounter, const json_t *request, const char *pinned,
					struct error *err)
{
	unsigned count = 0, of_tenant = 0;

	for (struct whole_pull *pull = mounter->pulls; pull; pull = pull->next) {
		if (strcmp(pull->pinned, pinned) == 0 && !pull->scope.cancelled)
			return pull;
		count += !pull->done;
		of_tenant += !pull->done && field_is(request, "tenant", pull->tenant);
	}
	if (count < PULLS_AT_ONCE && of_tenant < PULLS_AT_ONCE / 8)
		return start(mounter, request, pinned, err);
	error_of_kind(err, ERROR_TRANSIENT, "the image must be pulled whole, and waits for other such pulls");
	return NULL;
}

static bool share(const struct message *from, struct message *answer, struct error *err)
{
	json_object_set_new(answer->body, "media_type", json_string(MEDIA_MANIFEST));
	return message_copy_fd(answer, from, FD_MANIFEST, err) && message_copy_fd(answer, from, FD_CONTENT, err);
}

static bool await_locked(struct mounter *mounter, const json_t *request, const char *pinned, struct message *answer,
			 struct error *err)
{
	double deadline = clock_seconds() + WAIT_SECONDS;

	for (const struct served *served = mounter->served; served; served = served->next)
		if (served->connection.verified && field_is(served->record.body, "reference", pinned))
			return share(&served->record, answer, err);
	struct whole_pull *pull = find_or_start(mounter, request, pinned, err);

	if (!pull)
		return false;
	for (pull->waiters++; !pull->done && clock_seconds() < deadline;)
		clock_wait(&mounter->changed, &mounter->lock, 1);
	pull->waiters--;
	pull->expires_at = clock_seconds() + (pull->done ? COLLECTED_SECONDS : IDLE_SECONDS);
	if (pull->failed) {
		*err = pull->err;
		cancel_scope(&pull->scope);
		return error_wrap(err, "pull the whole image");
	}
	if (pull->done)
		return share(&pull->result, answer, err);
	error_of_kind(err, ERROR_TRANSIENT, "the image cannot be read lazily, so it is being pulled whole: %s so far",
		      text_of_size(pull->remote.log.report.done_bytes).text);
	return error_hint(err, "the pod starts when that is done; `databake build image:REFERENCE` makes a lazy one");
}

bool whole_pull_await(struct mounter *mounter, const json_t *request, const char *pinned, struct message *answer,
		      struct error *err)
{
	pthread_mutex_lock(&mounter->lock);
	bool ready = await_locked(mounter, request, pinned, answer, err);

	pthread_mutex_unlock(&mounter->lock);
	return ready;
}

void whole_pulls_expire(struct mounter *mounter)
{
	for (struct whole_pull **link = &mounter->pulls, *pull; (pull = *link);) {
		bool unwanted = !pull->waiters && clock_seconds() > pull->expires_at;

		if (unwanted)
			cancel_scope(&pull->scope);
		if (!unwanted || !pull->done) {
			link = &pull->next;
			continue;
		}
		*link = pull->next;
		pthread_join(pull->thread, NULL);
		pull_free(pull);
	}
}
