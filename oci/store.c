#include <inttypes.h>
#include <string.h>

#include "backend.h"
#include "databake/net/http.h"
#include "file_store.h"
#include "mirrors.h"

#define RETRY_TIMEOUT_SECONDS 120.0

void store_init(struct store *store, const struct store_ops *ops, const struct reference *reference,
		const struct store_options *options)
{
	store->ops = ops;
	store->options = *options;
	store->reference.layout = string_copy(reference->layout);
	store->reference.is_file = reference->is_file;
	store->reference.host = string_copy(reference->host);
	store->reference.repository = string_copy(reference->repository);
}

struct store *store_open(const struct reference *reference, const struct store_options *options, struct error *err)
{
	if (reference->is_file)
		return file_store_open(reference, options, err);
	if (reference->layout)
		return layout_open(reference, options);
	if (!options->http) {
		error_set(err, "the registry %s cannot be used without an HTTP client", reference->host);
		return NULL;
	}
	struct store *store = registry_open(reference, options);

	if (options->hosts_dir)
		store->mirrors = mirrors_open(store);
	return store;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	store->ops->release(store);
	mirrors_close(store->mirrors);
	reference_release(&store->reference);
	free(store);
}

const struct reference *store_reference(const struct store *store)
{
	return &store->reference;
}

struct store_limits store_limits(const struct store *store)
{
	return store->limits;
}

bool store_check_write(struct store *store, struct error *err)
{
	return store->ops->check_write(store, err);
}

bool store_has_blob(struct store *store, const struct descriptor *blob, bool *present, struct error *err)
{
	*present = false;
	return store->ops->has_blob(store, blob, present, err);
}

bool store_lists_blob(struct store *store, const struct descriptor *blob, bool *present, struct error *err)
{
	*present = false;
	return store->ops->lists_blob(store, blob, present, err);
}

bool store_put_blob(struct store *store, struct blob_maker *maker, struct error *err)
{
	return store->ops->put_blob(store, maker, NULL, err);
}

struct bytes_maker {
	struct blob_maker maker;
	const void *data;
};

static struct reader *open_bytes(struct blob_maker *self, struct error *err)
{
	(void)err;
	return reader_of_memory(((struct bytes_maker *)self)->data, self->size);
}

bool store_send_bytes(struct store *store, const struct descriptor *blob, const void *data, struct error *err)
{
	struct bytes_maker bytes = { { open_bytes, blob->size, true, blob->digest }, data };

	return store_put_blob(store, &bytes.maker, err);
}

bool store_put_bytes(struct store *store, const struct descriptor *blob, const void *data, struct error *err)
{
	bool present;

	if (!store_lists_blob(store, blob, &present, err) || (present && !store_has_blob(store, blob, &present, err)))
		return false;
	return present || store_send_bytes(store, blob, data, err);
}

struct reader *store_read_blob(struct store *store, const struct descriptor *blob, uint64_t offset, uint64_t length,
			       struct error *err)
{
	if (offset > blob->size || (length != SIZE_UNKNOWN && length > blob->size - offset)) {
		error_of_kind(err, ERROR_DAMAGED, "a range at byte %" PRIu64 " passes the end of blob %s", offset,
			      digest_format(&blob->digest).text);
		return NULL;
	}
	if (length == SIZE_UNKNOWN)
		length = blob->size - offset;
	return store->mirrors ? mirrors_read(store->mirrors, blob, (struct byte_range){ offset, length }, 0, err)
			      : store->ops->read_blob(store, blob, offset, length, err);
}

struct reader *store_read_range(struct store *store, const struct descriptor *blob, uint64_t offset, uint64_t length,
				double until, struct error *err)
{
	if (store->mirrors)
		return mirrors_read(store->mirrors, blob, (struct byte_range){ offset, length }, until, err);
	return store->ops->read_range ? store->ops->read_range(store, blob, offset, length, until, err)
				      : store_read_blob(store, blob, offset, length, err);
}

bool store_start_range(struct store *store, struct store_range *range)
{
	if (store->mirrors)
		store = mirrors_choose(store->mirrors);
	return store->ops->start_range && store->ops->start_range(store, range);
}

bool store_report_damage(struct store *store)
{
	return store->mirrors && mirrors_report_damage(store->mirrors);
}

double store_retry_timeout(const struct store *store)
{
	double asked = store->options.http ? http_client_retry_seconds(store->options.http) : 0;

	return asked > 0 ? asked : RETRY_TIMEOUT_SECONDS;
}

static bool check_digest(const struct store *store, const char *what, const struct digest *wanted,
			 const struct digest *found, struct error *err)
{
	AUTO_FREE char *name = NULL;

	if (digest_equal(wanted, found))
		return true;
	name = reference_format(&store->reference, NULL, NULL);
	return error_of_kind(err, ERROR_DAMAGED, "%s %s in %s is damaged: its content has the digest %s", what,
			     digest_format(wanted).text, name, digest_format(found).text);
}

bool store_get_bytes(struct store *store, const struct descriptor *blob, size_t limit, struct buffer *out,
		     struct error *err)
{
	AUTO(reader) *reader = NULL;
	size_t start = out->size;
	struct digest found;

	if (blob->size > limit)
		return error_set(err, "blob %s has %" PRIu64 " bytes, more than the limit of %zu",
				 digest_format(&blob->digest).text, blob->size, limit);
	reader = store_read_blob(store, blob, 0, SIZE_UNKNOWN, err);
	if (!reader || !reader_all(reader, out, start + limit, err))
		return false;
	found = digest_of(buffer_text(out) + start, out->size - start);
	return check_digest(store, "blob", &blob->digest, &found, err);
}

/* A blob on its way between stores. It is its own reader, since one is open at a time. */
struct copy {
	struct blob_maker maker;
	struct reader reader;
	struct store *from;
	const struct descriptor *blob;
	struct report *report;
	struct reader *source;
	struct sha256 hash;
	uint64_t position, counted;
};

static struct copy *copy_of(struct reader *reader)
{
	return (struct copy *)((char *)reader - offsetof(struct copy, reader));
}

static ssize_t read_copy(struct reader *self, void *data, size_t size, struct error *err)
{
	struct copy *copy = copy_of(self);
	ssize_t got = reader_read(copy->source, data, size, err);

	if (got == 0) {
		struct sha256 hash = copy->hash;
		struct digest found = sha256_end(&hash);

		return check_digest(copy->from, "blob", &copy->blob->digest, &found, err) ? 0 : -1;
	}
	if (got > 0) {
		sha256_add(&copy->hash, data, (size_t)got);
		copy->position += (uint64_t)got;
	}
	if (copy->position > copy->counted) {
		REPORT_ADD(copy->report, done_bytes, copy->position - copy->counted);
		copy->counted = copy->position;
	}
	return got;
}

static void close_copy(struct reader *self)
{
	reader_close(TAKE(copy_of(self)->source));
}

static struct reader *open_copy(struct blob_maker *self, struct error *err)
{
	struct copy *copy = (struct copy *)self;

	sha256_begin(&copy->hash);
	copy->position = 0;
	copy->source = store_read_blob(copy->from, copy->blob, 0, SIZE_UNKNOWN, err);
	return copy->source ? &copy->reader : NULL;
}

bool store_copy_blob(struct store *to, struct store *from, const struct descriptor *blob, struct error *err)
{
	struct copy copy = {
		.maker = { open_copy, blob->size, true, blob->digest },
		.reader = { read_copy, close_copy },
		.from = from,
		.blob = blob,
		.report = to->options.report,
	};
	bool present;

	if (!store_has_blob(to, blob, &present, err) || (!present && !to->ops->put_blob(to, &copy.maker, from, err)))
		return false;
	REPORT_ADD(copy.report, done_bytes, blob->size - copy.counted);
	return true;
}

static bool check_tag(const char *tag, struct error *err)
{
	return reference_is_tag(tag) || error_of_kind(err, ERROR_USAGE, "\"%s\" is not a valid tag", tag);
}

/* Tools would differ on what it holds, so that `verify` could check one image and a runtime unpack another. */
static bool check_unambiguous(const struct document *manifest, struct error *err)
{
	return !json_is_array(json_object_get(manifest->json, "manifests")) ||
	       !json_array_size(json_object_get(manifest->json, "layers")) ||
	       error_of_kind(err, ERROR_DAMAGED, "manifest %s is ambiguous: it lists both manifests and layers",
			     digest_format(&manifest->descriptor.digest).text);
}

bool store_get_manifest(struct store *store, const char *name, struct document *manifest, struct error *err)
{
	struct digest wanted;
	bool by_digest = digest_parse(&wanted, name);

	if (by_digest && store->options.find_manifest &&
	    store->options.find_manifest(store->options.find_context, &store->reference, &wanted, manifest))
		return true;
	if ((!by_digest && !check_tag(name, err)) || !store->ops->get_manifest(store, name, manifest, err))
		return false;
	if ((!by_digest || check_digest(store, "manifest", &wanted, &manifest->descriptor.digest, err)) &&
	    check_unambiguous(manifest, err))
		return true;
	document_release(manifest);
	return false;
}

bool store_put_manifest(struct store *store, const char *tag, const struct document *manifest, struct error *err)
{
	if (manifest->bytes.size > MANIFEST_READ_LIMIT)
		return error_set(err, "the manifest has %zu bytes, more than registries take", manifest->bytes.size);
	return (!tag || check_tag(tag, err)) && store->ops->put_manifest(store, tag, manifest, err);
}

void store_remove(struct store *store, struct removal *removals, size_t count)
{
	if (count)
		store->ops->remove(store, removals, count);
}

bool store_list_tags(struct store *store, struct strings *tags, struct error *err)
{
	return store->ops->list_tags(store, tags, err);
}

json_t *store_referrers(struct store *store, const struct digest *subject, const char *artifact_type, struct error *err)
{
	AUTO_JSON json_t *found = json_array();
	json_t *wanted;

	if (!store->ops->referrers(store, subject, found, err))
		return NULL;
	wanted = json_array();
	for (size_t i = 0; i < json_array_size(found); i++) {
		json_t *entry = json_array_get(found, i);
		const char *type = json_string_value(json_object_get(entry, "artifactType"));

		if (!artifact_type || (type && strcmp(type, artifact_type) == 0))
			json_array_append(wanted, entry);
	}
	return wanted;
}

bool manifest_subject(const json_t *manifest, struct digest *subject)
{
	const char *text = json_string_value(json_object_get(json_object_get(manifest, "subject"), "digest"));

	return text && digest_parse(subject, text);
}

json_t *referrer_entry(const struct document *manifest)
{
	json_t *entry = descriptor_to_json(&manifest->descriptor);
	const json_t *type = json_object_get(manifest->json, "artifactType");
	const json_t *annotations = json_object_get(manifest->json, "annotations");

	if (!json_string_length(type))
		type = json_object_get(json_object_get(manifest->json, "config"), "mediaType");
	if (json_string_length(type))
		json_object_set_new(entry, "artifactType", json_deep_copy(type));
	if (json_is_object(annotations))
		json_object_set_new(entry, "annotations", json_deep_copy(annotations));
	return entry;
}

bool entry_has_digest(const json_t *entry, const struct digest *digest)
{
	const char *text = json_string_value(json_object_get(entry, "digest"));

	return text && strcmp(text, digest_format(digest).text) == 0;
}
