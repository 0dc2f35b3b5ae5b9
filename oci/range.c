/* Ranges of a blob for a reader that asks for many: it waits for each, or has them fetched in the background. */
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/net/url.h"
#include "registry.h"

/* A blocked reader is better served by a new connection than by the usual minute of waiting on a silent one. */
#define STALL_SECONDS 20.0
/* These give up on a straggler, each after twice the time of the last. */
#define IMPATIENT_ATTEMPTS 4
/* For a cache to store a blob, beyond the time that reading it took. */
#define CACHING_SECONDS 10.0
/* Larger ranges move faster on connections of their own. */
#define SMALL_RANGE (512 * KiB)

struct range_call {
	struct call call; /* first, so that this can be the context of the call's own steps */
	struct digest blob;
	uint64_t size;
	bool whole, answered;
	unsigned attempts;
	char *shortcut; /* that the last attempt took */
};

/* Needs the registry's lock. */
static struct blob_state *state_of(struct registry *registry, const struct digest *blob)
{
	for (size_t i = 0; i < registry->blobs.count; i++)
		if (digest_equal(&registry->blobs.items[i].blob, blob))
			return &registry->blobs.items[i];
	LIST_PUSH(&registry->blobs, (struct blob_state){ .blob = *blob });
	return &registry->blobs.items[registry->blobs.count - 1];
}

/* NULL forgets it. */
static void remember_redirect(const struct range_call *self, const char *url)
{
	struct registry *registry = self->call.registry;

	pthread_mutex_lock(&registry->lock);
	struct blob_state *state = state_of(registry, &self->blob);

	free(state->redirect);
	state->redirect = string_copy(url);
	pthread_mutex_unlock(&registry->lock);
}

static bool ignores_ranges(const struct registry *registry, enum error_kind kind, struct error *err)
{
	error_of_kind(err, kind, "the registry %s ignores Range requests: it answers with the whole blob",
		      registry->store.reference.host);
	return error_hint(err, "a lazy mount needs ranges: mount without --lazy, with a --cache-size that holds "
			       "the image, or copy the image to another registry");
}

/* False while another thread reads the whole blob, as the request would only bring it once more. */
static bool plan_attempt(struct range_call *self, struct http_request *request)
{
	struct registry *registry = self->call.registry;
	bool draining;

	free(TAKE(self->shortcut));
	pthread_mutex_lock(&registry->lock);
	const struct blob_state *state = state_of(registry, &self->blob);

	draining = state->draining;
	/* After any failure the registry is asked again: it may know a better URL. */
	if (self->attempts == 0)
		self->shortcut = string_copy(state->redirect);
	pthread_mutex_unlock(&registry->lock);
	request->shortcut = self->shortcut;
	request->patience = self->attempts < IMPATIENT_ATTEMPTS ? 1U << self->attempts : 0;
	request->no_proxy = url_is_loopback(strstr(request->url, "://") + strlen("://"));
	self->attempts++;
	return !draining;
}

/* Storage needs no token, so it is still read while the token service is down. */
static bool goes_to_storage(const struct range_call *self)
{
	return self->shortcut && !url_same_origin(self->shortcut, self->call.registry->origin);
}

static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct range_call *self = context;

	if (!plan_attempt(self, request))
		return ignores_ranges(self->call.registry, ERROR_TRANSIENT, err);
	return goes_to_storage(self) || call_prepare(context, request, err);
}

static bool refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct range_call *self = context;

	/* Storage services refuse a URL that has run out with 400, 401, 403, 404 or 410. */
	if (self->shortcut && !http_status_is_transient(response->status)) {
		remember_redirect(self, NULL);
		return true;
	}
	return blob_refused(context, response, earlier, err);
}

/*
 * A pull-through cache ignores Range until it has the blob, and some keep a blob only if a client reads it to its end.
 * So one thread does, and all try again. A registry that has never served a range gets only a short time for that.
 */
static bool await_ranges(const struct range_call *self, struct reader *body, struct error *err)
{
	struct registry *registry = self->call.registry;
	double began = clock_seconds(), due_at;
	bool drains;

	pthread_mutex_lock(&registry->lock);
	struct blob_state *state = state_of(registry, &self->blob);

	due_at = state->ranges_due_at;
	if ((drains = !state->draining && due_at <= 0))
		state->draining = true;
	pthread_mutex_unlock(&registry->lock);
	if (drains) {
		AUTO(reader) *blob = reader_of_range(reader_borrowed(body), 0, self->size);
		bool drained = reader_drain(blob, err);
		double now = clock_seconds();

		pthread_mutex_lock(&registry->lock);
		state = state_of(registry, &self->blob);
		state->draining = false;
		state->ranges_due_at = drained ? now + (now - began) + CACHING_SECONDS : 0;
		pthread_mutex_unlock(&registry->lock);
		if (!drained)
			return false;
	}
	bool gives_up = due_at > 0 && began > due_at && !registry->serves_ranges;

	return ignores_ranges(registry, gives_up ? ERROR_FAILED : ERROR_TRANSIENT, err);
}

static void note_answer(struct range_call *self, const struct http_response *response)
{
	struct registry *registry = self->call.registry;

	self->answered = true;
	if (!self->shortcut)
		remember_redirect(self, response->redirected ? response->url : NULL);
	if (response->status != 206)
		return;
	registry->serves_ranges = true;
	pthread_mutex_lock(&registry->lock);
	state_of(registry, &self->blob)->ranges_due_at = 0;
	pthread_mutex_unlock(&registry->lock);
}

static bool accepted(void *context, const struct http_response *response, struct error *err)
{
	struct range_call *self = context;

	if (response->status == 200 && !self->whole)
		return await_ranges(self, (struct reader *)&response->body, err);
	note_answer(self, response);
	return call_accepted(context, response, err);
}

static void release(void *context)
{
	struct range_call *self = context;

	/* Or those who make only one attempt would never get past a URL that has gone dead. */
	if (self->shortcut && !self->answered)
		remember_redirect(self, NULL);
	call_release(&self->call);
	free(self->shortcut);
	free(self);
}

static bool begin(struct range_call *self, struct store *store, const struct descriptor *blob, struct error *err)
{
	double stall = MIN(http_client_stall_seconds(store->options.http), store_retry_timeout(store));

	if (!call_begin(&self->call, (struct registry *)store, "GET", err, "blobs/%s",
			digest_format(&blob->digest).text))
		return false;
	self->blob = blob->digest;
	self->size = blob->size;
	self->call.request.stall_seconds = MIN(stall, STALL_SECONDS);
	return true;
}

struct reader *registry_read_range(struct store *self, const struct descriptor *blob, uint64_t offset, uint64_t length,
				   double until, struct error *err)
{
	struct range_call *range = NEW(struct range_call);
	const struct http_download download = {
		.plan = { &range->call.request, prepare, refused, accepted, range, until },
		.release = release,
		.offset = offset,
		.length = length,
		.size = blob->size,
		.immutable = true,
	};

	if (!begin(range, self, blob, err)) {
		release(range);
		return NULL;
	}
	range->whole = length == blob->size;
	range->call.until = until;
	return http_download(self->options.http, &download, err);
}

struct background {
	struct http_range http; /* first, so that the callbacks find the rest */
	struct range_call *call;
	struct store_range *range;
};

static void background_close(struct background *self)
{
	http_request_release(&self->http.request);
	release(self->call);
	free(self);
}

static void on_progress(struct http_range *http, uint64_t size)
{
	struct store_range *range = ((struct background *)http)->range;

	if (range->progress)
		range->progress(range, size);
}

static void on_done(struct http_range *http, const struct http_response *response, const struct error *failure)
{
	struct background *self = (struct background *)http;
	struct store_range *range = self->range;

	if (!failure)
		note_answer(self->call, response);
	background_close(self);
	range->done(range, failure);
}

static bool prepare_background(struct background *self, struct registry *registry)
{
	struct http_request *request = &self->http.request;

	if (!registry->connected || !begin(self->call, &registry->store, self->range->blob, &(struct error){ 0 }))
		return false;
	http_request_copy(request, &self->call->call.request);
	return plan_attempt(self->call, request) && (goes_to_storage(self->call) || auth_add_known(registry, request));
}

bool registry_start_range(struct store *self, struct store_range *range)
{
	struct registry *registry = (struct registry *)self;
	struct background *background = NEW(struct background);
	uint64_t length = 0;

	*background = (struct background){
		{ { 0 }, range->offset, range->blob->size, range->parts, range->part_count, on_progress, on_done },
		NEW(struct range_call),
		range,
	};
	for (size_t i = 0; i < range->part_count; i++)
		length += range->parts[i].iov_len;
	if (prepare_background(background, registry) &&
	    http_queue_add(length <= SMALL_RANGE ? registry->small_ranges : registry->large_ranges, &background->http))
		return true;
	background_close(background);
	return false;
}
