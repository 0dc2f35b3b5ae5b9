#include "sign.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "databake/base/text.h"

#define TUNNEL_VERSION "5"
#define V4_PREFIX "aliyun_v4"

static int compare_parameters(const void *a, const void *b)
{
	return strcmp(((const struct odps_parameter *)a)->name, ((const struct odps_parameter *)b)->name);
}

/* The values are signed as they are, and sent escaped. */
static void add_resource(const struct odps_request *request, struct buffer *signed_text, struct buffer *url)
{
	struct odps_parameter sorted[ODPS_PARAMETER_LIMIT];
	size_t count = 0;

	for (size_t i = 0; i < ODPS_PARAMETER_LIMIT; i++)
		if (request->parameters[i].value)
			sorted[count++] = request->parameters[i];
	qsort(sorted, count, sizeof(*sorted), compare_parameters);
	buffer_add_string(signed_text, request->path);
	buffer_add_string(url, request->path);
	for (size_t i = 0; i < count; i++) {
		const char *joint = i ? "&" : "?", *equals = *sorted[i].value ? "=" : "";

		buffer_format(signed_text, "%s%s%s%s", joint, sorted[i].name, equals, sorted[i].value);
		buffer_format(url, "%s%s%s", joint, sorted[i].name, equals);
		text_add_percent_encoded(url, sorted[i].value, "");
	}
}

static void add_signature(struct buffer *out, const void *key, size_t key_size, const struct buffer *text)
{
	uint8_t hash[SHA_DIGEST_LENGTH], encoded[2 * SHA_DIGEST_LENGTH];

	memory_checked(HMAC(EVP_sha1(), key, (int)key_size, (const uint8_t *)text->data, text->size, hash, NULL));
	buffer_add_char(out, ':');
	buffer_add(out, encoded, (size_t)EVP_EncodeBlock(encoded, hash, sizeof(hash)));
}

static void authorize(const struct odps_signer *signer, const struct tm *utc, const struct buffer *text,
		      struct http_request *out)
{
	const struct access_key *key = signer->key;
	SCOPED(buffer) proof = { 0 };

	if (signer->region) {
		AUTO_FREE char *scope = string_format("%04d%02d%02d/%s/odps/" V4_PREFIX "_request", utc->tm_year + 1900,
						      utc->tm_mon + 1, utc->tm_mday, signer->region);
		struct digest derived = sigv4_derive_key(V4_PREFIX, key->secret, scope);

		buffer_format(&proof, "/%s", scope);
		add_signature(&proof, derived.bytes, DIGEST_SIZE, text);
	} else {
		add_signature(&proof, key->secret, strlen(key->secret), text);
	}
	http_request_header(out, "Authorization", "ODPS %s%s", key->id, proof.data);
	if (key->token)
		http_request_header(out, "authorization-sts-token", "%s", key->token);
}

void odps_sign(const struct odps_request *request, const char *endpoint, const struct odps_signer *signer,
	       struct http_request *out)
{
	char date[sizeof("Fri, 24 May 2013 00:00:00 GMT")];
	SCOPED(buffer) text = { 0 }, url = { 0 };
	struct tm utc;

	strftime(date, sizeof(date), "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&signer->now, &utc));
	http_request_header(out, "Date", "%s", date);
	/* The two empty lines stand for Content-MD5 and Content-Type. */
	buffer_format(&text, "%s\n\n\n%s\n", request->method, date);
	if (request->to_tunnel) {
		http_request_header(out, "odps-tunnel-date-transform", "v1");
		http_request_header(out, "x-odps-tunnel-version", TUNNEL_VERSION);
		buffer_add_string(&text, "x-odps-tunnel-version:" TUNNEL_VERSION "\n");
	}
	if (request->compressed)
		http_request_header(out, "Accept-Encoding", "deflate");
	buffer_add_string(&url, endpoint);
	add_resource(request, &text, &url);
	out->method = request->method;
	out->url = buffer_take(&url);
	out->no_redirects = true;
	if (signer->key->id)
		authorize(signer, &utc, &text, out);
}
