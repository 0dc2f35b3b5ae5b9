#include "databake/oci/provenance.h"

#include <string.h>
#include <time.h>

#define CREATED "org.opencontainers.image.created"
#define PREDICATE_TYPE "https://slsa.dev/provenance/v1"
/* Tells our statements from others of the same type. */
#define RECORD_MARK "io.databake.record"
#define STATEMENT_LIMIT (32 * MiB)

static const json_t *newest_record(const json_t *referrers)
{
	const json_t *newest = NULL, *referrer;
	size_t index;

	json_array_foreach(referrers, index, referrer)
	{
		const char *created = manifest_annotation(referrer, CREATED);

		if (created && manifest_annotation(referrer, RECORD_MARK) &&
		    (!newest || strcmp(created, manifest_annotation(newest, CREATED)) >= 0))
			newest = referrer;
	}
	return newest;
}

static bool find_statement(struct store *store, const struct digest *subject, struct descriptor *statement,
			   struct error *err)
{
	AUTO_JSON json_t *referrers = store_referrers(store, subject, MEDIA_IN_TOTO, err);
	const json_t *newest = newest_record(referrers);
	SCOPED(document) manifest = { 0 };
	struct descriptor record;

	if (referrers && !newest)
		error_of_kind(err, ERROR_MISSING, "the image has no build record");
	return newest && descriptor_from_json(&record, newest, err) &&
	       store_get_manifest(store, digest_format(&record.digest).text, &manifest, err) &&
	       descriptor_from_json(statement, json_array_get(json_object_get(manifest.json, "layers"), 0), err);
}

bool provenance_exists(struct store *store, const struct digest *subject, struct error *err)
{
	return find_statement(store, subject, &(struct descriptor){ 0 }, err);
}

json_t *provenance_get(struct store *store, const struct digest *subject, struct error *err)
{
	SCOPED(document) statement = { 0 };
	SCOPED(buffer) bytes = { 0 };
	struct descriptor descriptor;

	if (!find_statement(store, subject, &descriptor, err) ||
	    !store_get_bytes(store, &descriptor, STATEMENT_LIMIT, &bytes, err) ||
	    !document_parse(&statement, MEDIA_IN_TOTO, &bytes, err))
		return NULL;
	return json_incref(statement.json);
}

/* To the microsecond, since it orders the records of one image. */
static json_t *now_as_json(void)
{
	struct timespec now;
	struct tm fields;
	char text[32];

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &fields));
	return json_sprintf("%s.%06ldZ", text, now.tv_nsec / 1000);
}

static bool put_referrer(struct store *store, const struct descriptor *subject, const struct descriptor *statement,
			 const char *config_type, struct error *err)
{
	struct descriptor config = descriptor_of(config_type, "{}", 2);
	SCOPED(document) manifest = { 0 };

	document_from_json(&manifest, MEDIA_MANIFEST,
			   json_pack("{s:i, s:s, s:s, s:o, s:[o], s:o, s:{s:o, s:s}}", "schemaVersion", 2, "mediaType",
				     MEDIA_MANIFEST, "artifactType", MEDIA_IN_TOTO, "config",
				     descriptor_to_json(&config), "layers", descriptor_to_json(statement), "subject",
				     descriptor_to_json(subject), "annotations", CREATED, now_as_json(), RECORD_MARK,
				     "1"));
	return store_put_bytes(store, &config, "{}", err) && store_put_manifest(store, NULL, &manifest, err);
}

bool provenance_put(struct store *store, const struct descriptor *subject, const json_t *predicate, struct error *err)
{
	SCOPED(document) statement = { 0 };
	struct descriptor newest;

	document_from_json(&statement, MEDIA_IN_TOTO,
			   json_pack("{s:s, s:[{s:{s:s}}], s:s, s:O}", "_type", "https://in-toto.io/Statement/v1",
				     "subject", "digest", "sha256",
				     digest_format(&subject->digest).text + DIGEST_HEX_OFFSET, "predicateType",
				     PREDICATE_TYPE, "predicate", predicate));
	if (!store_put_bytes(store, &statement.descriptor, statement.bytes.data, err))
		return false;
	if (find_statement(store, &subject->digest, &newest, err) &&
	    digest_equal(&newest.digest, &statement.descriptor.digest))
		return true;
	/* Some registries know no empty config, and take only an image's. */
	return put_referrer(store, subject, &statement.descriptor, MEDIA_EMPTY, err) ||
	       put_referrer(store, subject, &statement.descriptor, MEDIA_CONFIG, err);
}
