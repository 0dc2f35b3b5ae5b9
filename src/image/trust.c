#include "databake/image/trust.h"

#include <errno.h>
#include <string.h>

#include "databake/base/pool.h"
#include "databake/base/text.h"
#include "manifests.h"
#include "sibling_tags.h"

/* How many images of a repository are asked whether a sibling is theirs. */
#define CANDIDATE_LIMIT 4000

/* The search for the image that a sibling belongs to. A sibling does not name it. */
struct search {
	struct store *store;
	const struct document *sibling;
	const struct public_keys *keys;
	struct strings candidates; /* tags and digests */
	atomic_bool found;
	_Atomic enum signature_state state;
};

/* Anyone can write a stand-in that names a signed image, so it counts only if it is exactly that image's. */
static bool vouches_for(const struct document *root, const struct document *sibling)
{
	SCOPED(document) stand_in = { 0 };
	struct digest named;

	if (digest_parse(&named, manifest_annotation(root->json, ANNOTATION_SIBLING_DIGEST)) &&
	    digest_equal(&named, &sibling->descriptor.digest))
		return true;
	sibling_make_stand_in(&stand_in, root);
	return digest_equal(&stand_in.descriptor.digest, &sibling->descriptor.digest);
}

static bool try_candidate(struct search *search, const char *name, struct error *err)
{
	enum signature_state state = SIGNATURE_NONE;
	SCOPED(document) root = { 0 };

	if (!manifest_get_if_any(search->store, name, &root, err))
		return false;
	if (!root.json || !vouches_for(&root, search->sibling))
		return true;
	search->found = true;
	if (!signature_find(search->store, &root.descriptor.digest, search->keys, &state, err))
		return false;
	for (enum signature_state best = search->state;
	     best < state && !atomic_compare_exchange_weak(&search->state, &best, state);)
		continue;
	return true;
}

static bool try_listed(void *context, size_t index, struct error *err)
{
	struct search *search = context;

	return signature_suffices(search->state, search->keys) ||
	       try_candidate(search, search->candidates.items[index], err);
}

/* An image that has lost its tag is still known by those of its signatures and referrers, sha256-HEX[.sig]. */
static void add_candidate(struct strings *candidates, const char *tag)
{
	const char *hex = text_after(tag, "sha256-");
	AUTO_FREE char *name = hex ? string_format("sha256:%.*s", 2 * DIGEST_SIZE, hex) : NULL;
	AUTO_FREE char *stem = sibling_stem(tag);

	if (name && digest_parse(&(struct digest){ 0 }, name)) {
		if (!candidates->count || strcmp(candidates->items[candidates->count - 1], name) != 0)
			strings_add(candidates, name);
	} else if (!stem && reference_is_tag(tag)) {
		strings_add(candidates, tag);
	}
}

static bool try_repository(struct search *search, struct error *err)
{
	SCOPED(strings) tags = { 0 };
	bool ok = store_list_tags(search->store, &tags, err);

	for (size_t i = tags.count; i-- > 0 && search->candidates.count < CANDIDATE_LIMIT;)
		add_candidate(&search->candidates, tags.items[i]);
	ok = ok && pool_each(store_workers(search->store), search->candidates.count, try_listed, search, err);
	strings_release(&search->candidates);
	return ok || signature_suffices(search->state, search->keys);
}

static bool may_be_sibling(struct store *store, const struct document *root)
{
	SCOPED(document) child = { 0 };

	if (sibling_is_stand_in(root))
		return true;
	if (!manifest_children(root) || !manifest_annotation(root->json, ANNOTATION_FORMAT) ||
	    manifest_annotation(root->json, ANNOTATION_SIBLING_DIGEST) ||
	    manifest_annotation(root->json, ANNOTATION_NO_TAR))
		return false;
	return !manifest_get_child(store, json_array_get(manifest_children(root), 0), &child, &(struct error){ 0 }) ||
	       !text_after(manifest_layer_type(&child), MEDIA_TAR);
}

static bool find_state(struct store *store, const char *tag, const struct document *root,
		       const struct public_keys *keys, enum signature_state *state, struct error *err)
{
	AUTO_FREE char *stem = tag ? sibling_stem(tag) : NULL;

	*state = SIGNATURE_NONE;
	if (!signature_find(store, &root->descriptor.digest, keys, state, err))
		return false;
	if (signature_suffices(*state, keys) || !may_be_sibling(store, root))
		return true;
	struct search search = { store, root, keys, .state = *state };
	bool ok = (!stem || !reference_is_tag(stem) || try_candidate(&search, stem, err)) &&
		  (search.found || try_repository(&search, err));

	*state = search.state;
	return ok;
}

bool trust_check(struct store *store, const char *tag, const struct document *root, const struct public_keys *keys,
		 struct error *err)
{
	enum signature_state state;

	if (!keys->count)
		return true;
	AUTO_FREE char *name = reference_format(store_reference(store), tag, &root->descriptor.digest);

	if (!find_state(store, tag, root, keys, &state, err))
		return error_wrap(err, "check the signature of %s", name);
	if (state == SIGNATURE_TRUSTED)
		return true;
	if (state == SIGNATURE_UNTRUSTED) {
		error_set(err, "%s has a signature, but not by %s", name,
			  keys->count > 1 ? "any of the keys" : "this key");
		error_hint(err, "check that the key is the publisher's; if it is, do not use this image");
	} else if (state == SIGNATURE_MISPLACED) {
		error_set(err, "%s is not signed: the signature beside it is for another digest", name);
		error_hint(err, "do not use this image before its publisher has signed it");
	} else {
		error_set(err, "%s is not signed: it has no cosign signature", name);
		error_hint(
			err,
			"its publisher signs it with `cosign sign --key KEY`; `databake copy` takes signatures along");
	}
	err->errnum = EKEYREJECTED;
	return false;
}

bool trust_is_signed(struct store *store, const char *tag, const struct document *root, bool *is_signed,
		     struct error *err)
{
	enum signature_state state;
	bool ok = find_state(store, tag, root, &(struct public_keys){ 0 }, &state, err);

	*is_signed = state >= SIGNATURE_UNTRUSTED;
	return ok;
}
