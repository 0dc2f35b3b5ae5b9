#include "databake/cloud/sigv4.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "databake/base/text.h"

struct access_key access_key_copy(const struct access_key *key)
{
	return (struct access_key){ string_copy(key->id), string_copy(key->secret), string_copy(key->token),
				    key->expires };
}

void access_key_release(struct access_key *key)
{
	if (key->secret)
		OPENSSL_cleanse(key->secret, strlen(key->secret));
	free(key->id);
	free(key->secret);
	free(key->token);
	*key = (struct access_key){ 0 };
}

static struct digest hash_padded(const uint8_t *key, uint8_t pad, const void *data, size_t size)
{
	uint8_t block[SHA256_BLOCK_SIZE];
	struct sha256 hash;

	for (size_t i = 0; i < sizeof(block); i++)
		block[i] = key[i] ^ pad;
	sha256_begin(&hash);
	sha256_add(&hash, block, sizeof(block));
	sha256_add(&hash, data, size);
	return sha256_end(&hash);
}

/* OpenSSL 3's HMAC() looks its algorithm up under a lock at every call, and a request needs five. */
static struct digest hmac(const void *key, size_t key_size, const char *text)
{
	uint8_t block[SHA256_BLOCK_SIZE] = { 0 };

	if (key_size > sizeof(block)) {
		struct digest shortened = digest_of(key, key_size);

		memcpy(block, shortened.bytes, DIGEST_SIZE);
	} else {
		memcpy(block, key, key_size);
	}
	struct digest inner = hash_padded(block, 0x36, text, strlen(text));

	return hash_padded(block, 0x5c, inner.bytes, DIGEST_SIZE);
}

struct digest sigv4_derive_key(const char *prefix, const char *secret, const char *scope)
{
	AUTO_FREE char *seed = string_format("%s%s", prefix, secret), *steps = string_copy(scope);
	char *rest = steps;
	struct digest key = hmac(seed, strlen(seed), strsep(&rest, "/"));

	while (rest)
		key = hmac(key.bytes, DIGEST_SIZE, strsep(&rest, "/"));
	return key;
}

static int compare_names(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;
	size_t a_length = strcspn(a, ":"), b_length = strcspn(b, ":");
	int order = memcmp(a, b, MIN(a_length, b_length));

	return order ? order : (a_length > b_length) - (a_length < b_length);
}

/* "Name:  a   b " becomes "name:a b". */
static char *canonical_line(const char *line)
{
	struct buffer out = { 0 };

	for (; *line && *line != ':'; line++)
		buffer_add_char(&out, (char)tolower((unsigned char)*line));
	buffer_add_char(&out, ':');
	line += *line == ':';
	for (const char *gap = ""; *(line += strspn(line, " \t")); gap = " ") {
		size_t word = strcspn(line, " \t");

		buffer_add_string(&out, gap);
		buffer_add(&out, line, word);
		line += word;
	}
	return buffer_take(&out);
}

static bool is_signed(const char *line)
{
	const char *rest = line + strcspn(line, ":");

	/* libcurl does not send a header that has no value. */
	if (!*rest || !rest[1 + strspn(rest + 1, " \t")])
		return false;
	return !strncasecmp(line, "x-amz-", 6) || !strncasecmp(line, "host:", 5);
}

static void add_signed_headers(const struct strings *headers, struct buffer *canonical, struct buffer *names)
{
	SCOPED(strings) lines = { 0 };

	for (size_t i = 0; i < headers->count; i++)
		if (is_signed(headers->items[i]))
			LIST_PUSH(&lines, canonical_line(headers->items[i]));
	if (lines.count)
		qsort(lines.items, lines.count, sizeof(*lines.items), compare_names);
	for (size_t i = 0; i < lines.count; i++) {
		buffer_format(canonical, "%s\n", lines.items[i]);
		buffer_format(names, "%s%.*s", i ? ";" : "", (int)strcspn(lines.items[i], ":"), lines.items[i]);
	}
}

void sigv4_sign(const struct sigv4_request *request, const struct access_key *key, struct http_request *into)
{
	const char *host = strstr(request->url, "://") + 3, *path = host + strcspn(host, "/?");
	const char *query = path + strcspn(path, "?"), *body = request->body ? request->body : "";
	char stamp[sizeof("20130524T000000Z")], day[sizeof("20130524")];
	char payload[2 * DIGEST_SIZE + 1], hex[2 * DIGEST_SIZE + 1];
	struct digest digest = digest_of(body, strlen(body));
	SCOPED(buffer) canonical = { 0 }, names = { 0 };
	struct tm utc;

	gmtime_r(&request->now, &utc);
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &utc);
	strftime(day, sizeof(day), "%Y%m%d", &utc);
	text_to_hex(payload, digest.bytes, DIGEST_SIZE);
	if (!http_request_has_header(into, "Host"))
		http_request_header(into, "Host", "%.*s", (int)(path - host), host);
	http_request_header(into, "x-amz-content-sha256", "%s", payload);
	http_request_header(into, "x-amz-date", "%s", stamp);
	if (key->token)
		http_request_header(into, "x-amz-security-token", "%s", key->token);

	buffer_format(&canonical, "%s\n%s%.*s\n%s\n", request->method, query == path ? "/" : "", (int)(query - path),
		      path, query + (*query == '?'));
	add_signed_headers(&into->headers, &canonical, &names);
	buffer_format(&canonical, "\n%s\n%s", buffer_text(&names), payload);
	digest = digest_of(canonical.data, canonical.size);
	text_to_hex(hex, digest.bytes, DIGEST_SIZE);

	AUTO_FREE char *scope = string_format("%s/%s/%s/aws4_request", day, request->region, request->service);
	AUTO_FREE char *text = string_format("AWS4-HMAC-SHA256\n%s\n%s\n%s", stamp, scope, hex);

	digest = sigv4_derive_key("AWS4", key->secret, scope);
	digest = hmac(digest.bytes, DIGEST_SIZE, text);
	text_to_hex(hex, digest.bytes, DIGEST_SIZE);
	http_request_header(into, "Authorization", "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
			    key->id, scope, buffer_text(&names), hex);
}
