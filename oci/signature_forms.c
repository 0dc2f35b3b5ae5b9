/* What the two forms of a cosign signature say. Whatever is malformed is no signature. */
#include <string.h>

#include "databake/base/text.h"
#include "databake/oci/provenance.h"
#include "databake/oci/signature.h"

#define PAYLOAD_TYPE "cosign container image signature"
#define JSON_WEIGHT_LIMIT (16 * MiB)

static json_t *parse(const struct buffer *bytes)
{
	return json_parse_within(bytes, &(uint64_t){ JSON_WEIGHT_LIMIT }, &(struct error){ 0 });
}

static bool has_text(const json_t *object, const char *key, const char *wanted)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && strcmp(text, wanted) == 0;
}

static enum signature_state check(const struct buffer *message, const char *encoded, const struct public_keys *keys)
{
	SCOPED(buffer) signature = { 0 };

	if (!encoded || !base64_decode(&signature, encoded) || !signature.size)
		return SIGNATURE_NONE;
	return public_keys_verify(keys, message, &signature) ? SIGNATURE_TRUSTED : SIGNATURE_UNTRUSTED;
}

static bool is_about(const json_t *statement, const struct digest *subject)
{
	const json_t *subjects = json_object_get(statement, "subject");

	for (size_t i = 0; i < json_array_size(subjects); i++)
		if (has_text(json_object_get(json_array_get(subjects, i), "digest"), "sha256",
			     digest_format(subject).text + DIGEST_HEX_OFFSET))
			return true;
	return false;
}

enum signature_state signature_of_bundle(const struct buffer *bundle, const struct digest *subject,
					 const struct public_keys *keys)
{
	AUTO_JSON json_t *json = parse(bundle);
	const json_t *envelope = json_object_get(json, "dsseEnvelope");
	const json_t *signatures = json_object_get(envelope, "signatures");
	const char *encoded = json_string_value(json_object_get(envelope, "payload"));
	SCOPED(buffer) payload = { 0 };
	SCOPED(buffer) message = { 0 };

	if (!has_text(envelope, "payloadType", MEDIA_IN_TOTO) || !encoded || !base64_decode(&payload, encoded))
		return SIGNATURE_NONE;
	AUTO_JSON json_t *statement = parse(&payload);

	/* An attestation, such as a scanner's report, says something of an image without approving it. */
	if (!has_text(statement, "predicateType", SIGNATURE_PREDICATE))
		return SIGNATURE_NONE;
	if (!is_about(statement, subject))
		return SIGNATURE_MISPLACED;
	/* The envelope is signed in this encoding, and a bundle's has exactly one signature. */
	buffer_format(&message, "DSSEv1 %zu %s %zu ", strlen(MEDIA_IN_TOTO), MEDIA_IN_TOTO, payload.size);
	buffer_add(&message, payload.data, payload.size);
	return check(&message, json_string_value(json_object_get(json_array_get(signatures, 0), "sig")), keys);
}

enum signature_state signature_of_payload(const struct buffer *payload, const char *signature,
					  const struct digest *subject, const struct public_keys *keys)
{
	AUTO_JSON json_t *json = parse(payload);
	const json_t *critical = json_object_get(json, "critical");

	if (!has_text(critical, "type", PAYLOAD_TYPE))
		return SIGNATURE_NONE;
	if (!has_text(json_object_get(critical, "image"), "docker-manifest-digest", digest_format(subject).text))
		return SIGNATURE_MISPLACED;
	return check(payload, signature, keys);
}
