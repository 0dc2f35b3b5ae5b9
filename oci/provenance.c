#include "databake/oci/provenance.h"

#include <string.h>
#include <time.h>

#include "databake/base/text.h"

#define PREDICATE_TYPE "https://slsa.dev/provenance/v1"
/*
 * The statement once more, for credentials that may push but read no blob. It is on the layer's descriptor, since lists
 * of referrers repeat the annotations of the manifest itself.
 */
#define STATEMENT_COPY "io.databake.statement"
#define STATEMENT_LIMIT (32 * MiB)
#define MARKER_PREFIX "built-"
#define MARKER_FORM MARKER_PREFIX "00000000T000000.000000Z-"

bool provenance_lists_tag(const json_t *record, const char *tag)
{
	const char *tags = manifest_annotation(record, ANNOTATION_RECORD_TAGS);
	AUTO_FREE char *all = string_format(",%s,", tags ? tags : ""), *one = string_format(",%s,", tag);

	return strstr(all, one) != NULL;
}

const json_t *provenance_choose(const json_t *referrers, const char *tag)
{
	const json_t *newest = NULL, *referrer;
	size_t index;

	json_array_foreach(referrers, index, referrer)
	{
		const char *created = manifest_annotation(referrer, ANNOTATION_CREATED);

		if (created && manifest_annotation(referrer, ANNOTATION_RECORD) &&
		    (!tag || provenance_lists_tag(referrer, tag)) &&
		    (!newest || strcmp(created, manifest_annotation(newest, ANNOTATION_CREATED)) >= 0))
			newest = referrer;
	}
	return newest || !tag ? newest : provenance_choose(referrers, NULL);
}

bool provenance_time_of(const json_t *record, double *seconds)
{
	const char *created = manifest_annotation(record, ANNOTATION_CREATED);
	struct tm fields = { 0 };
	const char *rest = created ? strptime(created, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;

	if (!rest)
		return false;
	*seconds = (double)timegm(&fields);
	for (double unit = 0.1; *rest && rest[1] >= '0' && rest[1] <= '9' && unit > 1e-7; rest++, unit /= 10)
		*seconds += (rest[1] - '0') * unit;
	return true;
}

/* Its descriptor, as a new reference. */
static json_t *find_record(struct store *store, const struct digest *subject, const char *tag, struct error *err)
{
	AUTO_JSON json_t *referrers = store_referrers(store, subject, MEDIA_IN_TOTO, err);
	const json_t *record = provenance_choose(referrers, tag);

	if (referrers && !record)
		error_of_kind(err, ERROR_MISSING, "the image has no build record");
	return json_deep_copy(record);
}

bool provenance_time(struct store *store, const struct digest *subject, const char *tag, double *seconds,
		     struct error *err)
{
	AUTO_JSON json_t *record = find_record(store, subject, tag, err);

	return record &&
	       (provenance_time_of(record, seconds) || error_of_kind(err, ERROR_MISSING, "its record gives no time"));
}

/* Adds the statement's bytes to `copy`, if the record's manifest has them. */
static bool find_statement(struct store *store, const struct digest *subject, const char *tag,
			   struct descriptor *statement, struct buffer *copy, struct error *err)
{
	AUTO_JSON json_t *found = find_record(store, subject, tag, err);
	SCOPED(document) manifest = { 0 };
	struct descriptor record;

	if (!found || !descriptor_from_json(&record, found, err) ||
	    !store_get_manifest(store, digest_format(&record.digest).text, &manifest, err))
		return false;
	const json_t *layer = json_array_get(json_object_get(manifest.json, "layers"), 0);
	const char *text = manifest_annotation(layer, STATEMENT_COPY);
	struct digest digest = digest_of(text ? text : "", text ? strlen(text) : 0);

	if (!descriptor_from_json(statement, layer, err))
		return false;
	if (text && digest_equal(&digest, &statement->digest))
		buffer_add_string(copy, text);
	return true;
}

bool provenance_exists(struct store *store, const struct digest *subject, struct error *err)
{
	SCOPED(buffer) ignored = { 0 };

	return find_statement(store, subject, NULL, &(struct descriptor){ 0 }, &ignored, err);
}

json_t *provenance_get_for_tag(struct store *store, const struct digest *subject, const char *tag, struct error *err)
{
	SCOPED(document) statement = { 0 };
	SCOPED(buffer) bytes = { 0 };
	struct descriptor descriptor;

	if (!find_statement(store, subject, tag, &descriptor, &bytes, err) ||
	    (!bytes.size && !store_get_bytes(store, &descriptor, STATEMENT_LIMIT, &bytes, err)) ||
	    !document_parse(&statement, MEDIA_IN_TOTO, &bytes, err))
		return NULL;
	return json_incref(statement.json);
}

json_t *provenance_get(struct store *store, const struct digest *subject, struct error *err)
{
	return provenance_get_for_tag(store, subject, NULL, err);
}

const char *provenance_marked_tag(const char *name)
{
	for (const char *form = MARKER_FORM; *form; form++, name++)
		if (*form == '0' ? *name < '0' || *name > '9' : *name != *form)
			return NULL;
	return *name ? name : NULL;
}

/* To the microsecond, since it orders the records of one image. */
static char *format_now(void)
{
	struct timespec now;
	struct tm fields;
	char text[32];

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &fields));
	return string_format("%s.%06ldZ", text, now.tv_nsec / 1000);
}

/* Returns a new reference. Records of earlier releases have no `time`. */
static json_t *compose_statement(const struct descriptor *subject, const json_t *predicate, const json_t *time)
{
	json_t *dated = json_deep_copy(predicate);
	AUTO_JSON json_t *details =
		time ? json_pack("{s:{s:{s:O}}}", "runDetails", "metadata", "finishedOn", time) : NULL;

	if (details)
		json_object_update_recursive(dated, details);
	return json_pack("{s:s, s:[{s:{s:s}}], s:s, s:o}", "_type", "https://in-toto.io/Statement/v1", "subject",
			 "digest", "sha256", digest_format(&subject->digest).text + DIGEST_HEX_OFFSET, "predicateType",
			 PREDICATE_TYPE, "predicate", dated);
}

/* Its blob may have been collected, so that is stored again. */
static bool keep_newest(struct store *store, const struct descriptor *subject, const json_t *predicate)
{
	struct error ignored;
	AUTO_JSON json_t *newest = provenance_get(store, &subject->digest, &ignored);
	const json_t *details = json_object_get(json_object_get(newest, "predicate"), "runDetails");
	const json_t *time = json_object_get(json_object_get(details, "metadata"), "finishedOn");
	SCOPED(document) statement = { 0 };

	document_from_json(&statement, MEDIA_IN_TOTO, compose_statement(subject, predicate, time));
	return json_equal(statement.json, newest) &&
	       store_put_bytes(store, &statement.descriptor, statement.bytes.data, &ignored);
}

static json_t *compose_annotations(const struct strings *tags, const json_t *time)
{
	SCOPED(buffer) list = { 0 };

	for (size_t i = 0; i < tags->count; i++)
		buffer_format(&list, "%s%s", i ? "," : "", tags->items[i]);
	return json_pack("{s:O, s:s, s:s}", ANNOTATION_CREATED, time, ANNOTATION_RECORD, "1", ANNOTATION_RECORD_TAGS,
			 buffer_text(&list));
}

static void put_marker(struct store *store, const struct document *manifest, const char *tag)
{
	SCOPED(buffer) name = { 0 };

	buffer_add_string(&name, MARKER_PREFIX);
	for (const char *at = manifest_annotation(manifest->json, ANNOTATION_CREATED); *at; at++)
		if (*at != '-' && *at != ':')
			buffer_add_char(&name, *at);
	buffer_format(&name, "-%s", tag);
	if (reference_is_tag(name.data))
		store_put_manifest(store, name.data, manifest, &(struct error){ 0 });
}

static bool put_referrer(struct store *store, const struct descriptor *subject, const struct new_record *record,
			 const struct document *statement, const json_t *time, const char *config_type,
			 struct error *err)
{
	struct descriptor config = descriptor_of(config_type, "{}", 2);
	json_t *layer = descriptor_to_json(&statement->descriptor);
	SCOPED(document) manifest = { 0 };

	/* Escaping at most doubles it. */
	if (statement->bytes.size * 2 + 64 * KiB < MANIFEST_SIZE_LIMIT)
		json_object_set_new(layer, "annotations", json_pack("{s:s}", STATEMENT_COPY, statement->bytes.data));
	document_from_json(&manifest, MEDIA_MANIFEST,
			   json_pack("{s:i, s:s, s:s, s:o, s:[o], s:o, s:o}", "schemaVersion", 2, "mediaType",
				     MEDIA_MANIFEST, "artifactType", MEDIA_IN_TOTO, "config",
				     descriptor_to_json(&config), "layers", layer, "subject",
				     descriptor_to_json(subject), "annotations",
				     compose_annotations(record->tags, time)));
	if (!store_put_bytes(store, &config, "{}", err) || !store_put_manifest(store, NULL, &manifest, err))
		return false;
	if (record->marked_tag)
		put_marker(store, &manifest, record->marked_tag);
	return true;
}

bool provenance_put(struct store *store, const struct descriptor *subject, const struct new_record *record,
		    struct error *err)
{
	if (!record->moves_tag && keep_newest(store, subject, record->predicate))
		return true;
	AUTO_FREE char *now = format_now();
	AUTO_JSON json_t *time = json_string(now);
	SCOPED(document) statement = { 0 };

	document_from_json(&statement, MEDIA_IN_TOTO, compose_statement(subject, record->predicate, time));
	/* Some registries know no empty config, and take only an image's. */
	return store_put_bytes(store, &statement.descriptor, statement.bytes.data, err) &&
	       (put_referrer(store, subject, record, &statement, time, MEDIA_EMPTY, err) ||
		put_referrer(store, subject, record, &statement, time, MEDIA_CONFIG, err));
}
