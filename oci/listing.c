/* A registry's lists: tags, repositories and referrers. */
#include "listing.h"

#include <string.h>

#include "databake/base/cancel.h"
#include "databake/net/url.h"
#include "registry.h"

#define PAGE_LIMIT (64 * MiB)
#define PAGES_LIMIT 20000
#define FALLBACK_TRIES 8

typedef bool page_taker(void *context, const json_t *page);

/* Gives `take` the page, and that says whether it is the list that was asked for. */
static bool take_page(const struct http_response *response, const struct buffer *body, uint64_t *space,
		      page_taker *take, void *context, struct error *err)
{
	AUTO_JSON json_t *page = json_parse_within(body, space, err);
	AUTO_FREE char *shown = url_redact(response->url);

	if (!page && err->kind != ERROR_DAMAGED)
		return error_wrap(err, "the list at %s", shown);
	return (json_is_object(page) && take(context, page)) ||
	       error_of_kind(err, ERROR_DAMAGED, "%s did not answer with a list", shown);
}

static bool read_pages(struct call *call, page_taker *take, void *context, struct error *err)
{
	SCOPED(strings) seen = { 0 };
	uint64_t space = LIST_WEIGHT_LIMIT;

	while (!strings_contain(&seen, call->request.url) && seen.count < PAGES_LIMIT) {
		SCOPED(buffer) body = { 0 };
		AUTO(http_response) *response = call_run(call, &body, PAGE_LIMIT, err);
		AUTO_FREE char *links = response ? http_header_list(response, "Link") : NULL;
		char *next;

		if (!response)
			return body.size && error_wrap(err, "a list from %s", call->registry->store.reference.host);
		if (!take_page(response, &body, &space, take, context, err))
			return false;
		if (!(next = url_next_link(response->url, links)))
			return true;
		space -= MIN(space, strlen(next));
		LIST_PUSH(&seen, call->request.url);
		call->request.url = registry_url(call->registry, next);
		free(next);
	}
	return error_set(err, "the pages of a list from %s never end", call->registry->store.reference.host);
}

struct names {
	const char *key;
	struct strings *into;
};

static bool take_names(void *context, const json_t *page)
{
	const struct names *names = context;
	const json_t *list = json_object_get(page, names->key);

	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_is_string(json_array_get(list, i)))
			strings_add(names->into, json_string_value(json_array_get(list, i)));
	return !list || json_is_array(list) || json_is_null(list);
}

bool registry_list_tags(struct store *self, struct strings *tags, struct error *err)
{
	SCOPED(call) call = { 0 };

	return call_begin(&call, (struct registry *)self, "GET", err, "tags/list") &&
	       read_pages(&call, take_names, &(struct names){ "tags", tags }, err);
}

bool store_list_repositories(const char *host, const struct store_options *options, struct strings *repositories,
			     struct error *err)
{
	AUTO_FREE char *name = reference_parse_host(host, err);
	AUTO(store) *store = name ? registry_open(&(struct reference){ .host = name }, options) : NULL;
	SCOPED(call) call = { 0 };

	if (!store || !call_begin(&call, (struct registry *)store, "GET", err, "/v2/_catalog"))
		return false;
	call.scope = string_copy("registry:catalog:*");
	if (read_pages(&call, take_names, &(struct names){ "repositories", repositories }, err))
		return true;
	if (call.status >= 400 && call.status < 500) {
		struct error refusal = *err;

		error_hint(err, "many registries keep their catalog closed, so name a repository, as %s/REPOSITORY%s%s",
			   name, refusal.hint[0] ? "; or " : "", refusal.hint);
	}
	return false;
}

static bool take_descriptors(void *found, const json_t *page)
{
	json_t *list = json_object_get(page, "manifests");

	return json_is_null(list) || json_array_extend(found, list) == 0;
}

static struct digest_text fallback_tag(const struct digest *subject)
{
	struct digest_text tag = digest_format(subject);

	tag.text[DIGEST_HEX_OFFSET - 1] = '-';
	return tag;
}

/* The entries of an image's index name their platforms, and those of a list of referrers do not. */
static bool is_image_index(const struct document *index)
{
	const json_t *entries = json_object_get(index->json, "manifests");

	for (size_t i = 0; i < json_array_size(entries); i++)
		if (json_object_get(json_array_get(entries, i), "platform"))
			return true;
	return false;
}

/* A tag that holds anything else lists nothing, but one who is `adding` must not write over it. */
static bool read_fallback(struct store *store, const struct digest *subject, bool adding, json_t *found,
			  struct error *err)
{
	SCOPED(document) index = { 0 };

	if (!store_get_manifest(store, fallback_tag(subject).text, &index, err))
		return err->kind == ERROR_MISSING;
	return (!is_image_index(&index) && take_descriptors(found, index.json)) || !adding ||
	       error_set(err, "the tag %s should list referrers, but %s", fallback_tag(subject).text,
			 is_image_index(&index) ? "names an image" : "is not an index");
}

bool registry_find_referrers(struct store *self, struct store *tags, atomic_bool *lacks_api,
			     const struct digest *subject, json_t *found, struct error *err)
{
	SCOPED(call) call = { 0 };

	if (*lacks_api)
		return read_fallback(tags, subject, false, found, err);
	if (!call_begin(&call, (struct registry *)self, "GET", err, "referrers/%s", digest_format(subject).text))
		return false;
	http_request_header(&call.request, "Accept", MEDIA_INDEX);
	/* A registry that gained the API later may not have taken in what the tag lists. */
	if (read_pages(&call, take_descriptors, found, err))
		return json_array_size(found) || read_fallback(tags, subject, false, found, err);
	/* The specification says 404 where there is no such API. Registries and their proxies say other things too. */
	if (err->kind != ERROR_DAMAGED && (call.status == 0 || http_status_is_transient(call.status)))
		return false;
	/* With an error code, the answer may concern only this subject. */
	if (call.status == 404 && !call.code[0] && !json_array_size(found))
		*lacks_api = true;
	json_array_clear(found);
	return read_fallback(tags, subject, false, found, err);
}

bool registry_referrers(struct store *self, const struct digest *subject, json_t *found, struct error *err)
{
	atomic_bool lacks_api = false;

	return registry_find_referrers(self, self, &lacks_api, subject, found, err);
}

/* An index that names a manifest which was collected or deleted would be refused. */
static void drop_lost_entries(struct store *store, json_t *entries)
{
	for (size_t i = json_array_size(entries); i--;) {
		const char *name = json_string_value(json_object_get(json_array_get(entries, i), "digest"));
		SCOPED(document) manifest = { 0 };
		struct error err;

		if (name && !store_get_manifest(store, name, &manifest, &err) && err.kind == ERROR_MISSING)
			json_array_remove(entries, i);
	}
}

void referrers_list(struct document *index, json_t *entries)
{
	document_from_json(
		index, MEDIA_INDEX,
		json_pack("{s:i, s:s, s:O}", "schemaVersion", 2, "mediaType", MEDIA_INDEX, "manifests", entries));
}

/* The tag has no lock in the registry, so it is read back, and written again if another writer dropped our entry. */
static bool add_to_fallback(struct store *store, const struct digest *subject, const struct document *manifest,
			    struct error *err)
{
	bool has_lost = false;

	for (int tries = 0; tries < FALLBACK_TRIES; tries++) {
		AUTO_JSON json_t *entries = json_array();
		SCOPED(document) index = { 0 };

		if (!read_fallback(store, subject, true, entries, err))
			return false;
		for (size_t i = 0; i < json_array_size(entries); i++)
			if (entry_has_digest(json_array_get(entries, i), &manifest->descriptor.digest))
				return true;
		if (has_lost)
			drop_lost_entries(store, entries);
		json_array_append_new(entries, referrer_entry(manifest));
		referrers_list(&index, entries);
		if (!store_put_manifest(store, fallback_tag(subject).text, &index, err)) {
			if (err->kind != ERROR_MISSING || has_lost)
				return false;
			has_lost = true;
		}
		if (!cancel_sleep(0.05 * tries, err))
			return false;
	}
	return error_set(err, "the registry does not keep the tag %s as it is written", fallback_tag(subject).text);
}

bool registry_add_referrer(struct registry *registry, const struct digest *subject, const struct document *manifest,
			   struct error *err)
{
	bool added;

	pthread_mutex_lock(&registry->referrers_lock);
	added = add_to_fallback(&registry->store, subject, manifest, err);
	pthread_mutex_unlock(&registry->referrers_lock);
	return added;
}
