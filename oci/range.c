/* Ranges of a blob for a reader that asks for many, and waits for each. */
#include <string.h>

#include "databake/net/url.h"
#include "registry.h"

/* A blocked reader is better served by a new connection than by the usual minute of waiting on a silent one. */
#define STALL_SECONDS 20.0

struct range_call {
	struct call call; /* first, so that this can be the context of the call's own steps */
	struct digest blob;
	bool whole, answered;
	unsigned attempts;
	char *shortcut; /* that the last attempt took */
};

/* Needs the registry's lock. */
static struct redirect *find_redirect(struct registry *registry, const struct digest *blob)
{
	for (size_t i = 0; i < registry->redirects.count; i++)
		if (digest_equal(&registry->redirects.items[i].blob, blob))
			return &registry->redirects.items[i];
	LIST_PUSH(&registry->redirects, (struct redirect){ .blob = *blob });
	return &registry->redirects.items[registry->redirects.count - 1];
}

/* NULL forgets it. */
static void remember_redirect(const struct range_call *self, const char *url)
{
	struct registry *registry = self->call.registry;

	pthread_mutex_lock(&registry->lock);
	struct redirect *redirect = find_redirect(registry, &self->blob);

	free(redirect->url);
	redirect->url = string_copy(url);
	pthread_mutex_unlock(&registry->lock);
}

/* After any failure the registry is asked again: it may know a better URL. */
static bool prepare(void *context, struct http_request *request, struct error *err)
{
	struct range_call *self = context;
	struct registry *registry = self->call.registry;

	free(TAKE(self->shortcut));
	if (self->attempts++ == 0) {
		pthread_mutex_lock(&registry->lock);
		self->shortcut = string_copy(find_redirect(registry, &self->blob)->url);
		pthread_mutex_unlock(&registry->lock);
	}
	request->shortcut = self->shortcut;
	/* Storage needs no token, so it is still read while the token service is down. */
	if (self->shortcut && !url_same_origin(self->shortcut, registry->origin)) {
		request->no_proxy = url_is_loopback(strstr(request->url, "://") + strlen("://"));
		return true;
	}
	return call_prepare(context, request, err);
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

static bool accepted(void *context, const struct http_response *response, struct error *err)
{
	struct range_call *self = context;

	if (response->status == 200 && !self->whole) {
		error_set(err, "the registry %s ignores Range requests: it answers with the whole blob",
			  self->call.registry->store.reference.host);
		return error_hint(err,
				  "a lazy mount needs ranges: mount without --lazy, with a --cache-size that holds "
				  "the image, or copy the image to another registry");
	}
	self->answered = true;
	if (!self->shortcut)
		remember_redirect(self, strcmp(response->url, self->call.request.url) != 0 ? response->url : NULL);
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
	double stall = MIN(http_client_stall_seconds(self->options.http), store_retry_timeout(self));

	if (!call_begin(&range->call, (struct registry *)self, "GET", err, "blobs/%s",
			digest_format(&blob->digest).text)) {
		release(range);
		return NULL;
	}
	range->blob = blob->digest;
	range->whole = length == blob->size;
	range->call.until = until;
	range->call.request.stall_seconds = MIN(stall, STALL_SECONDS);
	return http_download(self->options.http, &download, err);
}
