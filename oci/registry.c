/* A repository and its blobs, by the OCI distribution protocol. */
#include "registry.h"

#include <errno.h>

#include "databake/base/cancel.h"

/* Of the GET for a blob's first byte: how often it may fail, and how often its reply may lack the body. */
#define BYTE_TRIES 4
#define BYTE_CUTS 2
#define BYTE_STALL_SECONDS 3

/* Asks with HEAD, and with a GET of one byte where HEAD fails: unlike HEAD, that also says why. */
struct probe {
	struct call call;
	unsigned attempts; /* only the first uses HEAD */
	bool head_refused;
};

static bool prepare_probe(void *context, struct http_request *request, struct error *err)
{
	struct probe *probe = context;

	if (probe->attempts++ == 0)
		request->method = "HEAD";
	else
		http_request_header(request, "Range", "bytes=0-0");
	return call_prepare(&probe->call, request, err);
}

static bool probe_refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	struct probe *probe = context;
	int status = response->status;

	if (call_refused(&probe->call, response, earlier, err))
		return true;
	if (probe->attempts > 1 || status == 404 || err->kind == ERROR_TRANSIENT)
		return false;
	probe->head_refused = true;
	return true;
}

static bool is_of_size(const struct http_response *response, const struct descriptor *blob)
{
	uint64_t size = http_total_size(response);

	return size == blob->size || size == SIZE_UNKNOWN || size == 0;
}

bool registry_lists_blob(struct store *self, const struct descriptor *blob, bool *present, struct error *err)
{
	struct registry *registry = (struct registry *)self;
	struct probe probe = { .attempts = registry->head_refused };
	const struct http_plan plan = { &probe.call.request, prepare_probe, probe_refused, NULL, &probe };
	AUTO(http_response) *response = NULL;
	int status;

	if (!call_begin(&probe.call, registry, NULL, err, "blobs/%s", digest_format(&blob->digest).text))
		return false;
	response = http_fetch(self->options.http, &plan, err);
	status = probe.call.status;
	call_release(&probe.call);
	/* An empty blob has no first byte. */
	if (!response && status != 404 && status != 416)
		return false;
	if (probe.head_refused)
		registry->head_refused = true;
	*present = response ? is_of_size(response, blob) : status == 416 && blob->size == 0;
	return true;
}

/* One try, unless the registry says that it is busy. */
static bool read_first_byte(struct call *call, const struct descriptor *blob, bool *present, unsigned *cuts,
			    struct error *err)
{
	AUTO(http_response) *response = call_try(call, err);
	char bytes[2]; /* to reach the reply's end, which keeps the connection */

	if (!response && (call->status == 429 || call->status == 503)) {
		call->request.stall_seconds = 0;
		response = call_run(call, NULL, 0, err);
	}
	if (!response)
		return call->status == 404 || call->status == 416;
	if (!is_of_size(response, blob))
		return true;
	ssize_t got = reader_fill(&response->body, bytes, sizeof(bytes), err);

	*present = got > 0;
	*cuts += got < 0;
	return got >= 0;
}

/*
 * Distribution answers from its descriptor cache for a blob that was collected, and then hangs up in place of the body,
 * which a proxy may turn into a 502 or silence. So a GET that keeps failing, while HEAD shows that the registry is up,
 * means no.
 */
static bool registry_has_blob(struct store *self, const struct descriptor *blob, bool *present, struct error *err)
{
	struct registry *registry = (struct registry *)self;
	SCOPED(call) call = { 0 };

	if (!call_begin(&call, registry, "GET", err, "blobs/%s", digest_format(&blob->digest).text))
		return false;
	http_request_header(&call.request, "Range", "bytes=0-0");
	for (unsigned tries = 0, cuts = 0; blob->size && !registry->get_refused; tries++) {
		/* A registry that was slow to answer at all gets the usual time. */
		call.request.stall_seconds = tries == cuts ? BYTE_STALL_SECONDS : 0;
		if (tries == BYTE_TRIES || cuts == BYTE_CUTS || read_first_byte(&call, blob, present, &cuts, err))
			return true;
		if (err->kind == ERROR_CANCELLED || call.status == 429 || call.status == 503)
			return false;
		/* The credentials may only push, or the storage that the registry names is out of reach from here. */
		if (err->kind != ERROR_TRANSIENT || err->errnum == EHOSTUNREACH)
			registry->get_refused = true;
		else if (!cancel_sleep(0.1 * tries, err) || !registry_lists_blob(self, blob, &(bool){ false }, err))
			return false;
	}
	return registry_lists_blob(self, blob, present, err);
}

static void free_call(void *context)
{
	call_release(context);
	free(context);
}

bool blob_refused(void *context, struct http_response *response, unsigned earlier, struct error *err)
{
	if (call_refused(context, response, earlier, err))
		return true;
	/* The range lies within the size that the manifest gives. */
	if (response->status == 416)
		err->kind = ERROR_DAMAGED;
	return false;
}

static struct reader *registry_read_blob(struct store *self, const struct descriptor *blob, uint64_t offset,
					 uint64_t length, struct error *err)
{
	struct call *call = NEW(struct call);
	const struct http_download download = {
		.plan = { &call->request, call_prepare, blob_refused, call_accepted, call },
		.release = free_call,
		.offset = offset,
		.length = length,
		.size = blob->size,
		.immutable = true,
	};

	if (call_begin(call, (struct registry *)self, "GET", err, "blobs/%s", digest_format(&blob->digest).text))
		return http_download(self->options.http, &download, err);
	free_call(call);
	return NULL;
}

static void registry_release(struct store *self)
{
	struct registry *registry = (struct registry *)self;

	http_queue_close(registry->small_ranges);
	http_queue_close(registry->large_ranges);
	auth_release(registry);
	http_tls_close(registry->tls);
	strings_release(&registry->said);
	for (size_t i = 0; i < registry->blobs.count; i++)
		free(registry->blobs.items[i].redirect);
	free(registry->blobs.items);
	free(registry->origin);
	pthread_mutex_destroy(&registry->session_lock);
	pthread_mutex_destroy(&registry->lock);
	pthread_mutex_destroy(&registry->referrers_lock);
}

struct store *registry_open(const struct reference *reference, const struct store_options *options)
{
	static const struct store_ops ops = {
		.check_write = registry_check_write,
		.has_blob = registry_has_blob,
		.lists_blob = registry_lists_blob,
		.put_blob = registry_put_blob,
		.read_blob = registry_read_blob,
		.read_range = registry_read_range,
		.start_range = registry_start_range,
		.get_manifest = registry_get_manifest,
		.put_manifest = registry_put_manifest,
		.remove = registry_remove,
		.referrers = registry_referrers,
		.list_tags = registry_list_tags,
		.release = registry_release,
	};
	struct registry *registry = NEW(struct registry);
	const struct vendor *vendor = vendor_of(reference->host, &registry->challenge);

	store_init(&registry->store, &ops, reference, options);
	registry->store.limits = (struct store_limits){ vendor->name, vendor->blob_size, vendor->layers };
	registry->small_ranges = http_queue_open(options->http, true);
	registry->large_ranges = http_queue_open(options->http, false);
	pthread_mutex_init(&registry->session_lock, NULL);
	pthread_mutex_init(&registry->lock, NULL);
	pthread_mutex_init(&registry->referrers_lock, NULL);
	return &registry->store;
}

bool credentials_check(const struct credentials *credentials, const char *host, const struct store_options *options,
		       bool *needed, struct error *err)
{
	AUTO(store) *store = registry_open(&(struct reference){ .host = (char *)host }, options);
	struct registry *registry = (struct registry *)store;
	AUTO(http_response) *response = NULL;
	SCOPED(call) call = { 0 };

	registry->credentials = (struct credentials){ .user = string_copy(credentials->user),
						      .password = string_copy(credentials->password),
						      .identity_token = string_copy(credentials->identity_token) };
	registry->credentials_given = true;
	if (!call_begin(&call, registry, "GET", err, "/v2/"))
		return false;
	response = call_run(&call, NULL, 0, err);
	*needed = registry->challenge.scheme != CHALLENGE_NONE;
	return response || (call.status == 404 && error_hint(err, "check that %s is a registry", host));
}
