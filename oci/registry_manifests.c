/* A repository's manifests and tags: reading, writing and removing them. */
#include <errno.h>
#include <string.h>

#include "databake/base/cancel.h"
#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "databake/oci/provenance.h"
#include "registry.h"

/* A real manifest takes about six times its size once it is parsed. Padded with `{},` it would take 70 times. */
#define WEIGHT_FOR_ANY (4 * MiB)
#define WEIGHT_PER_BYTE 10

#define ACCEPTED_MANIFESTS                                                                                             \
	MEDIA_INDEX ", " MEDIA_MANIFEST ", application/vnd.docker.distribution.manifest.list.v2+json, "                \
		    "application/vnd.docker.distribution.manifest.v2+json"

#define READ_BACK_TRIES 4
#define REQUESTS_AT_ONCE 8

static bool missing_manifest(const struct call *call, const char *name, struct error *err)
{
	const struct reference *reference = &call->registry->store.reference;
	AUTO_FREE char *repository = reference_format(reference, NULL, NULL);

	error_wrap(err, "%s%c%s was not found", repository, strchr(name, ':') ? '@' : ':', name);
	return error_hint(err, "`databake list %s` shows what is there",
			  strcmp(call->code, "NAME_UNKNOWN") == 0 ? reference->host : repository);
}

/* Artifactory answers 403 for a manifest that it lacks, also to credentials that may push. */
static bool forbidden_manifest(struct store *self, const char *name, struct error *err)
{
	SCOPED(strings) tags = { 0 };
	struct error listing;
	bool is_listed =
		reference_is_tag(name) && (registry_list_tags(self, &tags, &listing) || listing.kind == ERROR_MISSING);

	if (!strings_contain(&tags, name)) {
		err->kind = ERROR_MISSING;
		err->errnum = is_listed ? 0 : EACCES;
	}
	return false;
}

bool registry_get_manifest(struct store *self, const char *name, struct document *manifest, struct error *err)
{
	AUTO(http_response) *response = NULL;
	SCOPED(buffer) bytes = { 0 };
	SCOPED(call) call = { 0 };
	AUTO_FREE char *type = NULL;
	const char *header;

	if (!call_begin(&call, (struct registry *)self, "GET", err, "manifests/%s", name))
		return false;
	http_request_header(&call.request, "Accept", ACCEPTED_MANIFESTS);
	response = call_run(&call, &bytes, MANIFEST_READ_LIMIT, err);
	if (!response && call.status == 403 && call.registry->writing)
		return forbidden_manifest(self, name, err);
	if (!response)
		return call.status == 404 ? missing_manifest(&call, name, err)
					  : bytes.size && error_wrap(err, "manifest %s", name);
	if ((header = http_header(response, "Content-Type")) && *header)
		type = string_copy_n(header, strcspn(header, "; "));
	if (document_weight(&bytes) > WEIGHT_FOR_ANY + WEIGHT_PER_BYTE * bytes.size)
		return error_set(err, "manifest %s: its JSON holds too many values", name);
	if (document_parse(manifest, type, &bytes, err))
		return true;
	if (type && strcmp(type, "text/html") == 0) {
		error_set(err, "%s answered with a web page, not a manifest", self->reference.host);
		return error_hint(err, "check that this is the registry's own host name");
	}
	return error_wrap(err, "manifest %s", name);
}

static bool manifest_refused(const struct call *call, struct error *err)
{
	if (err->kind == ERROR_MISSING)
		err->kind = ERROR_FAILED;
	if (call->status == 413)
		return error_hint(err, "the manifest is too large: use fewer annotations, or a larger --layer-size");
	if (strstr(err->message, "BLOB_UNKNOWN")) {
		err->kind = ERROR_MISSING;
		return error_hint(err, "the registry may have collected a blob meanwhile: run the same command again");
	}
	if (!err->hint[0] && call->status >= 400)
		return error_hint(
			err, "the registry may limit media types, tags or the number of layers; its keeper can tell");
	return false;
}

/* *is_listed says whether the registry has added it to its subject's referrers. */
static bool send_manifest(struct registry *registry, const char *name, const struct document *manifest, bool *is_listed,
			  struct error *err)
{
	struct digest_text digest = digest_format(&manifest->descriptor.digest);
	AUTO(http_response) *response = NULL;
	SCOPED(call) call = { 0 };
	const char *stored;

	if (!call_begin(&call, registry, "PUT", err, "manifests/%s", name))
		return false;
	http_request_header(&call.request, "Content-Type", "%s", manifest->descriptor.media_type);
	call.request.body = manifest->bytes.data;
	call.request.body_size = manifest->bytes.size;
	call.request.reply_stalls = 3;
	if (!(response = call_run(&call, NULL, 0, err)))
		return manifest_refused(&call, err);
	stored = http_header(response, "Docker-Content-Digest");
	*is_listed = http_header(response, "OCI-Subject") != NULL;
	return !stored || !text_after(stored, "sha256:") || strcmp(stored, digest.text) == 0 ||
	       error_set(err, "the registry changed the manifest %s, and stored it as %.80s", digest.text, stored);
}

static bool serves(struct store *self, const char *name, const struct document *manifest, struct error *err)
{
	SCOPED(document) present = { 0 };

	return registry_get_manifest(self, name, &present, err) &&
	       (digest_equal(&present.descriptor.digest, &manifest->descriptor.digest) ||
		error_of_kind(err, ERROR_DAMAGED, "the registry answers with another manifest for %s", name));
}

/*
 * Distribution takes a manifest without storing it if its descriptor cache still knows one that was collected. It keeps
 * manifests among the blobs, and an upload of a blob does look at the storage.
 */
static bool read_back(struct registry *registry, const struct document *manifest, struct error *err)
{
	struct digest_text digest = digest_format(&manifest->descriptor.digest);
	bool is_listed;

	for (unsigned tries = 0; tries < READ_BACK_TRIES; tries++) {
		if (serves(&registry->store, digest.text, manifest, err) || err->errnum == EACCES)
			return true;
		if (err->kind != ERROR_MISSING || !cancel_sleep(0.25 * tries, err))
			return false;
		if (!tries && (!store_send_bytes(&registry->store, &manifest->descriptor, manifest->bytes.data, err) ||
			       !send_manifest(registry, digest.text, manifest, &is_listed, err)))
			return false;
	}
	error_set(err, "the registry takes the manifest %s, but does not serve it", digest.text);
	return error_hint(err,
			  "if its collector has run, restart it or empty its cache, and run the same command again");
}

/* Deleting is a courtesy, so a refusal of any kind is an answer. Returns its status, or 0 when there was none. */
static int delete_manifest(struct registry *registry, const char *name, bool *removed)
{
	SCOPED(call) call = { 0 };
	struct error err;

	if (!call_begin(&call, registry, "DELETE", &err, "manifests/%s", name))
		return 0;
	for (int tries = 0; tries < 3; tries++) {
		AUTO(http_response) *response = call_try(&call, &err);

		*removed = response != NULL;
		if (*removed || err.kind != ERROR_TRANSIENT)
			break;
	}
	return call.status;
}

bool registry_put_manifest(struct store *self, const char *tag, const struct document *manifest, struct error *err)
{
	struct registry *registry = (struct registry *)self;
	struct digest_text digest = digest_format(&manifest->descriptor.digest);
	const char *name = tag ? tag : digest.text;
	struct digest subject;
	bool has_subject = manifest_subject(manifest->json, &subject), is_listed = false;

	registry->writing = true;
	/* Only the answer to a PUT tells whether a referrer needs the fallback tag. */
	if ((tag || !has_subject) && serves(self, name, manifest, err))
		return true;
	if (!send_manifest(registry, name, manifest, &is_listed, err) || !read_back(registry, manifest, err))
		return false;
	if (!has_subject || is_listed || registry_add_referrer(registry, &subject, manifest, err))
		return true;
	/* Nobody could find it. A new record has no tag, so it goes without a look at them all. */
	if (err->kind == ERROR_FAILED && manifest_annotation(manifest->json, ANNOTATION_RECORD))
		delete_manifest(registry, digest.text, &(bool){ false });
	else if (err->kind == ERROR_FAILED)
		registry_remove(self, &(struct removal){ NULL, manifest->descriptor.digest }, 1);
	return false;
}

struct purge {
	struct registry *registry;
	struct removal *removals;
	size_t count;
	struct strings tags;
	atomic_bool *is_shared; /* by removal: another tag names its manifest */
};

static bool resolve_tag(struct registry *registry, const char *tag, struct digest *digest, struct error *err)
{
	AUTO(http_response) *response = NULL;
	SCOPED(document) manifest = { 0 };
	SCOPED(call) call = { 0 };

	if (!call_begin(&call, registry, "HEAD", err, "manifests/%s", tag))
		return false;
	http_request_header(&call.request, "Accept", ACCEPTED_MANIFESTS);
	response = call_try(&call, err);
	if (response && digest_parse(digest, http_header(response, "Docker-Content-Digest")))
		return true;
	if (!store_get_manifest(&registry->store, tag, &manifest, err))
		return false;
	*digest = manifest.descriptor.digest;
	return true;
}

static bool look_at_tag(void *context, size_t index, struct error *err)
{
	struct purge *purge = context;
	const char *tag = purge->tags.items[index];
	struct digest digest;

	if (!reference_is_tag(tag))
		return true;
	if (!resolve_tag(purge->registry, tag, &digest, err))
		return err->kind == ERROR_MISSING;
	for (size_t i = 0; i < purge->count; i++) {
		const struct removal *removal = &purge->removals[i];

		if (digest_equal(&removal->digest, &digest) && (!removal->tag || strcmp(removal->tag, tag) != 0))
			purge->is_shared[i] = true;
	}
	return true;
}

static bool remove_one(void *context, size_t index, struct error *err)
{
	struct purge *purge = context;
	struct removal *removal = &purge->removals[index];
	int status = 0;

	(void)err;
	if (!purge->is_shared[index])
		status = delete_manifest(purge->registry, digest_format(&removal->digest).text, &removal->removed);
	if (status == 401 || status == 403 || status == 405)
		purge->registry->delete_refused = true;
	if (!removal->removed && removal->tag)
		delete_manifest(purge->registry, removal->tag, &removal->removed);
	return true;
}

/* A DELETE by digest takes every tag of the manifest with it, and few registries take one by tag. */
void registry_remove(struct store *self, struct removal *removals, size_t count)
{
	AUTO_FREE atomic_bool *is_shared = memory_zeroed(count, sizeof(*is_shared));
	struct purge purge = { (struct registry *)self, removals, count, .is_shared = is_shared };
	struct error err;

	if (purge.registry->delete_refused || !registry_list_tags(self, &purge.tags, &err) ||
	    !pool_each(REQUESTS_AT_ONCE, purge.tags.count, look_at_tag, &purge, &err))
		for (size_t i = 0; i < count; i++)
			is_shared[i] = true;
	pool_each(REQUESTS_AT_ONCE, count, remove_one, &purge, &err);
	strings_release(&purge.tags);
}
