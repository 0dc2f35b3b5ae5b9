/* Where cosign keeps signatures: among a manifest's referrers, or under the tag sha256-HEX.sig. */
#include "databake/oci/signature.h"

#include <string.h>

#include "databake/base/text.h"

#define MEDIA_BUNDLE_PREFIX "application/vnd.dev.sigstore.bundle"
#define MEDIA_PAYLOAD "application/vnd.dev.cosign.simplesigning.v1+json"
#define MEDIA_PAYLOAD_ARTIFACT "application/vnd.dev.cosign.artifact.sig.v1+json"
#define ANNOTATION_SIGNATURE "dev.cosignproject.cosign/signature"
#define ANNOTATION_PREDICATE "dev.sigstore.bundle.predicateType"

#define SIGNATURE_SIZE_LIMIT (1 * MiB)
/* Of manifests and blobs, among the referrers and again under the tag. */
#define READ_LIMIT 512

struct search {
	struct store *store;
	const struct digest *subject;
	const struct public_keys *keys;
	enum signature_state state;
	struct strings seen; /* manifests */
	unsigned reads;
	bool failed;
	struct error *err; /* the first failure */
};

bool signature_suffices(enum signature_state state, const struct public_keys *keys)
{
	return state >= (keys->count ? SIGNATURE_TRUSTED : SIGNATURE_UNTRUSTED);
}

/* What is lost or damaged signs nothing. Any other failure matters only if no good signature turns up. */
static void note_failure(struct search *search, const struct error *err)
{
	if (err->kind == ERROR_MISSING || err->kind == ERROR_DAMAGED || search->failed)
		return;
	*search->err = *err;
	search->failed = true;
}

static bool is_over(const struct search *search)
{
	return signature_suffices(search->state, search->keys) || (search->failed && search->err->kind != ERROR_FAILED);
}

static bool may_read(struct search *search)
{
	struct error err;

	if (is_over(search))
		return false;
	if (++search->reads <= READ_LIMIT)
		return true;
	error_set(&err, "it has too many signatures to try them all");
	error_hint(&err, "delete those that are no longer needed");
	note_failure(search, &err);
	return false;
}

static void try_layer(struct search *search, const json_t *layer)
{
	const char *signature = manifest_annotation(layer, ANNOTATION_SIGNATURE);
	SCOPED(buffer) bytes = { 0 };
	struct descriptor blob;
	struct error err;

	if (!descriptor_from_json(&blob, layer, &err) || blob.size > SIGNATURE_SIZE_LIMIT)
		return;
	bool is_bundle = text_after(blob.media_type, MEDIA_BUNDLE_PREFIX) != NULL;

	if ((!is_bundle && (!signature || strcmp(blob.media_type, MEDIA_PAYLOAD) != 0)) || !may_read(search))
		return;
	if (!store_get_bytes(search->store, &blob, SIGNATURE_SIZE_LIMIT, &bytes, &err)) {
		note_failure(search, &err);
		return;
	}
	enum signature_state state = is_bundle ? signature_of_bundle(&bytes, search->subject, search->keys)
					       : signature_of_payload(&bytes, signature, search->subject, search->keys);

	search->state = MAX(search->state, state);
}

static bool is_attestation(const json_t *holder)
{
	const char *predicate = manifest_annotation(holder, ANNOTATION_PREDICATE);

	return predicate && strcmp(predicate, SIGNATURE_PREDICATE) != 0;
}

/* `manifest` stays zeroed where there is none. */
static void get_manifest(struct search *search, const char *name, struct document *manifest)
{
	struct error err;

	if (strings_contain(&search->seen, name) || !may_read(search))
		return;
	strings_add(&search->seen, name);
	if (!store_get_manifest(search->store, name, manifest, &err))
		note_failure(search, &err);
}

/* The newest signatures come last, and are the likeliest to be by a key that is still in use. */
static void try_manifest(struct search *search, const char *name)
{
	SCOPED(document) manifest = { 0 };

	get_manifest(search, name, &manifest);
	const json_t *layers = is_attestation(manifest.json) ? NULL : json_object_get(manifest.json, "layers");

	for (size_t i = json_array_size(layers); i-- > 0;)
		try_layer(search, json_array_get(layers, i));
}

/* In the fallback tag's list, cosign gives a bundle the type of its empty config. */
static bool may_be_signature(const json_t *referrer)
{
	const char *type = json_string_value(json_object_get(referrer, "artifactType"));

	return !is_attestation(referrer) &&
	       (!type || text_after(type, MEDIA_BUNDLE_PREFIX) || strcmp(type, MEDIA_EMPTY) == 0 ||
		strcmp(type, MEDIA_PAYLOAD_ARTIFACT) == 0);
}

static void try_referrers(struct search *search, const json_t *referrers)
{
	for (size_t i = json_array_size(referrers); i-- > 0;) {
		const json_t *referrer = json_array_get(referrers, i);
		struct descriptor manifest;

		if (may_be_signature(referrer) && descriptor_from_json(&manifest, referrer, &(struct error){ 0 }))
			try_manifest(search, digest_format(&manifest.digest).text);
	}
}

bool signature_find(struct store *store, const struct digest *subject, const struct public_keys *keys,
		    enum signature_state *state, struct error *err)
{
	struct search search = { store, subject, keys, *state, .err = err };
	AUTO_FREE char *list_tag = string_format("sha256-%s", digest_format(subject).text + DIGEST_HEX_OFFSET);
	AUTO_FREE char *signature_tag = string_format("%s.sig", list_tag);
	SCOPED(document) list = { 0 };
	struct error failure;
	AUTO_JSON json_t *referrers = store_referrers(store, subject, NULL, &failure);

	if (!referrers)
		note_failure(&search, &failure);
	try_referrers(&search, referrers);
	/* A tool that copies tags takes the fallback tag along, also to a store that lists referrers by itself. */
	get_manifest(&search, list_tag, &list);
	try_referrers(&search, json_object_get(list.json, "manifests"));
	search.reads = 0;
	try_manifest(&search, signature_tag);
	strings_release(&search.seen);
	*state = search.state;
	return signature_suffices(search.state, keys) || !search.failed;
}
